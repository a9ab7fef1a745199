# @package _global_
# The same study cut down to a few epochs, to see that it runs: python train.py sweep=paper_cifar10_short
defaults: [paper_cifar10, _self_]
recipe:
  epochs: ${pick:${model.name},{unvdp:1,envdp:1},10}
