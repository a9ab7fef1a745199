# @package _global_
defaults:
  - override /shift: [noise, fgsm, fgsm_targeted, generated, cifar10]
data:
  name: svhn
  family: cifar10
