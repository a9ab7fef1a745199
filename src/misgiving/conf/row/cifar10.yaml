# @package _global_
# A network that is trained from scratch, for about an hour on a CPU.
defaults:
  - override /model: envdp
  - override /data: cifar10
  - override /shift: [cifar10_c, cifar100, svhn]
benchmark: {row: cifar10}
data:
  path: ${benchmark_file:cifar10,true}
shift:
  cifar10_c:
    path: ${benchmark_file:cifar10_c,true}
  cifar100:
    path: ${benchmark_file:cifar100,true}
  svhn:
    path: ${benchmark_file:svhn,true}
