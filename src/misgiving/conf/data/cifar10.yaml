# @package _global_
defaults:
  - override /shift: [noise, fgsm, fgsm_targeted, cifar10_c, cifar100, svhn]
data:
  name: cifar10
  family: cifar10
  mirror: true
  classes: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]
