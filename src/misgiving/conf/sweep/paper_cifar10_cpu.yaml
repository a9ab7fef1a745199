# @package _global_
# The Bayesian paper's CIFAR-10 study for two cores: python train.py sweep=paper_cifar10_cpu
# The paper's loss would need days there. So one plain network is trained first, and each rule finishes it.
recipe:
  epochs: 2
  plain_start:
    epochs: 180
    optimizer: muon
    bfloat16: true
    batch_size: 256
    schedule: linear
    learning_rate: 1e-2
    final_learning_rate: 0.0
    weight_decay: 0.05
    penalty_weight: 0.0  # it has no effect, but would set BBB's plain network apart
hydra:
  mode: MULTIRUN
  sweep:
    subdir: ${model.name}_seed${seed}
  sweeper:
    params:
      model: exvdp,unvdp,envdp,mcdropout,bbb
      data: cifar10
      recipe: paper
      detector: none
