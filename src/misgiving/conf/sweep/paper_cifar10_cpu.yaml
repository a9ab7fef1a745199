# @package _global_
# The Bayesian paper's CIFAR-10 study for two cores: python train.py sweep=paper_cifar10_cpu
# The paper's loss would need days there. So its network is first trained plainly.
# Each model finishes that network with the paper's loss, gently: at the paper's rate, it would lose a point or two.
defaults:
  - override /data: cifar10
recipe:
  epochs: 1
  batch_size: 250
  learning_rate: 2e-5
  final_learning_rate: 0.0
  crop: 3
  plain_start:
    epochs: 120
    optimizer: muon
    bfloat16: true
    batch_size: 256
    schedule: linear
    learning_rate: 1e-2
    weight_decay: 0.05
    penalty_weight: 0.0  # it has no effect, but would set BBB's plain network apart
hydra:
  mode: MULTIRUN
  sweep:
    subdir: ${model.name}_seed${seed}
  sweeper:
    params:
      model: exvdp,unvdp,envdp,mcdropout,bbb
      recipe: paper
      detector: none
