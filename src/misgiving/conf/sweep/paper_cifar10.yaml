# @package _global_
# The Bayesian paper's CIFAR-10 study at its full length, which wants a GPU: python train.py sweep=paper_cifar10
# As published, unVDP and enVDP train only briefly. Here they start from this sweep's exVDP job, so run it in order.
defaults:
  - override /data: cifar10
warm_start: ${pick:${model.name},{unvdp:${exvdp_run},envdp:${exvdp_run}},null}
exvdp_run: ${hydra:sweep.dir}/exvdp_seed${seed}
recipe:
  epochs: ${pick:${model.name},{unvdp:10,envdp:2},500}
hydra:
  mode: MULTIRUN
  sweep:
    subdir: ${model.name}_seed${seed}
  sweeper:
    params:
      model: exvdp,unvdp,envdp,mcdropout
      recipe: paper
      detector: none
