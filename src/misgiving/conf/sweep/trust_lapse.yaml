# @package _global_
# TRUST-LAPSE's table and stream benchmark on plain networks: python train.py sweep=trust_lapse
recipe:
  epochs: ${pick:${data.family},{mnist:10,cifar10:20}}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: plain
      data: mnist,cifar10
