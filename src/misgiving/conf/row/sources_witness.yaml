# @package _global_
# ResNet-18 on the other sources, with a second opinion.
defaults:
  - sources_resnet18
  - _self_
benchmark: {row: sources_witness, splits: 3}
witness: facebook/dinov2-small
