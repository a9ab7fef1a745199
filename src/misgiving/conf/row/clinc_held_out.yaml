# @package _global_
# The same requests, with a fifth of their kinds held out.
defaults:
  - override /model: plain
  - override /net: pretrained
  - override /data: custom
  - override /shift: held_out
benchmark: {row: clinc_held_out, splits: 10}
data:
  path: ${benchmark_file:clinc150/known}
  held_out: 0.2
