# @package _global_
# TRUST-LAPSE's table and stream benchmark on plain networks: python train.py sweep=trust_lapse
net:  # on MNIST, the Bayesian paper's network, whose features keep their positions
  name: ${pick:${data.family},{mnist:paper_mnist},${pick:${recipe.name},{paper:paper_cifar10},null}}
  width: 1.0
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: plain
      data: mnist,cifar10
