# @package _global_
# Requests of 150 kinds, and requests that belong to none.
defaults:
  - override /model: plain
  - override /net: pretrained
  - override /data: custom
  - override /shift: [generated, novel]
benchmark: {row: clinc}
data:
  path: ${benchmark_file:clinc150/known}
shift:
  novel:
    path: ${benchmark_file:clinc150/out_of_scope.csv}
    distance: near
