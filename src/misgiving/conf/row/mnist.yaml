# @package _global_
# MNIST against its corruptions and Fashion-MNIST.
defaults:
  - override /model: exvdp
  - override /data: mnist
  - override /shift: [mnist_c, fashion_mnist]
benchmark: {row: mnist}
