# @package _global_
# The Bayesian paper's MNIST study: python train.py sweep=paper_mnist
defaults:
  - override /data: mnist
hydra:
  mode: MULTIRUN
  sweep:
    subdir: ${model.name}_seed${seed}
  sweeper:
    params:
      model: exvdp,unvdp,envdp,mcdropout,bbb
      recipe: paper
      detector: none
