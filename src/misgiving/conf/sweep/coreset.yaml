# @package _global_
# How small a coreset is enough? One model, five monitors: python train.py sweep=coreset
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: plain
      data: mnist
      shift: fashion_mnist
      detector: trust_lapse
      monitor.coreset: 0.001,0.005,0.01,0.02,0.05
