# @package _global_
defaults:
  - override /shift: [noise, fgsm, fgsm_targeted, pgd, generated, mnist]
data:
  name: fashion_mnist
  family: mnist
  classes: [T-shirt/top, Trouser, Pullover, Dress, Coat, Sandal, Shirt, Sneaker, Bag, Ankle boot]
