# @package _global_
# Does mistrust on a second corpus reveal a model that generalises badly? python train.py sweep=generalisation
# The models differ in how much of their data they see, and in their augmentation.
defaults:
  - override /data: speech_commands
  - override /shift: fsdd
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: plain
      recipe.epochs: 15
      data.train_share: 1.0,0.15,0.03
      recipe.warp: 0.0,0.07
      recipe.equalise: 0.0,10.0
