# @package _global_
# The same photos under a vision transformer.
defaults:
  - office_resnet18
  - _self_
benchmark: {row: office_dinov2}
net: {source: facebook/dinov2-small, size: 140}
