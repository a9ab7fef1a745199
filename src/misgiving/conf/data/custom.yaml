# @package _global_
# Your own images, from data.path.
defaults:
  - override /shift: [noise, fgsm, generated]
data:
  name: custom
  family: cifar10
  validation_share: 0.15
