# @package _global_
# The same photos under a third family of backbone.
defaults:
  - office_resnet18
  - _self_
benchmark: {row: office_convnext, final: true}
net: {source: timm/convnext_tiny.fb_in22k, size: 160}
