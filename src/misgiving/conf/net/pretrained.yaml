# @package _global_
# A head on a frozen backbone. net.source names it: by default DINOv2-small for images, and MiniLM for text.
defaults:
  - override /detector: one_pass
net:
  name: pretrained
  activation: relu
  dropout: 0.2
  width: 1.0
  costly: ${pick:${data.family},{text:false},true}
