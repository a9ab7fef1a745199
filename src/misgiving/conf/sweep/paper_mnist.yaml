# @package _global_
# The Bayesian paper's MNIST study: python train.py sweep=paper_mnist
hydra:
  mode: MULTIRUN
  sweep:
    subdir: ${model.name}_seed${seed}
  sweeper:
    params:
      model: exvdp,unvdp,envdp,mcdropout,bbb
      data: mnist
      recipe: paper
      detector: none
