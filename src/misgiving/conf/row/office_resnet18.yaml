# @package _global_
# Photos of ten kinds of object, of which three are held out.
defaults:
  - override /model: plain
  - override /net: pretrained
  - override /data: custom
  - override /shift: held_out
benchmark: {row: office_resnet18, splits: 10}
net: {source: timm/resnet18.a1_in1k, size: 160}
data:
  path: ${benchmark_file:office/caltech.parquet}
  held_out: 0.3
  test_share: 0.3
  validation_share: 0.286  # a fifth of all
