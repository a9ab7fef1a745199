# @package _global_
# paper_cifar10_cpu, with a larger network that teaches the plain one: python train.py sweep=paper_cifar10_taught
defaults:
  - paper_cifar10_cpu
  - /recipe/default@teaching.recipe
  - _self_
teaching:
  teacher: {net: resnet9, activation: relu, dropout: 0.1, init_deviation: null}
  student: {epochs: 120, learning_rate: 6e-3}
distillation: ${pick:${model.name},{mcdropout:null},${teaching}}  # a student has no dropout left
