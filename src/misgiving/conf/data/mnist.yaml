# @package _global_
defaults:
  - override /shift: [noise, fgsm, fgsm_targeted, pgd, mnist_c, fashion_mnist]
data:
  name: mnist
  family: mnist
