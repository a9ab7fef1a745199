# @package _global_
# The other sources under a vision transformer.
defaults:
  - sources_resnet18
  - _self_
benchmark: {row: sources_dinov2}
net: {source: facebook/dinov2-small, size: 140}
