# @package _global_
# Do the scores on a second corpus reveal a model that generalises badly? python train.py sweep=generalisation
# The models differ in their front end, in how much of their data they see, and in their augmentation.
defaults:
  - override /data: speech_commands
  - override /shift: fsdd
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: plain
      net: audio,audio_absolute
      recipe.epochs: 15
      data.train_share: 1.0,0.2,0.05
      recipe.equalise: 0.0,10.0
