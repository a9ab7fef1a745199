# @package _global_
defaults:
  - override /shift: [noise, fgsm, fgsm_targeted, generated, cifar10, svhn]
data:
  name: cifar100
  family: cifar10
  mirror: true
