# @package _global_
# All ten kinds of object, tested on photos from three other sources.
defaults:
  - override /model: plain
  - override /net: pretrained
  - override /data: custom
  - override /shift: none
benchmark: {row: sources_resnet18, splits: 5}
net: {source: timm/resnet18.a1_in1k, size: 160}
data:
  path: ${benchmark_file:office/caltech.parquet}
  test_share: 0.3
  validation_share: 0.286
shift:
  amazon:
    _target_: misgiving.shifts.LabelledData
    path: ${benchmark_file:office/amazon.parquet}
  dslr:
    _target_: misgiving.shifts.LabelledData
    path: ${benchmark_file:office/dslr.parquet}
  webcam:
    _target_: misgiving.shifts.LabelledData
    path: ${benchmark_file:office/webcam.parquet}
detector:
  odin: null  # it is compared on novel inputs only
