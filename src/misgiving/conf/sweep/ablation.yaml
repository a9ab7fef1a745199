# @package _global_
# What each part of the defaults adds: python train.py sweep=ablation, or with data=cifar10 seed=0
monitor:
  ablation: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: exvdp,plain
      data: mnist
      seed: 0,1,2
      detector: none
