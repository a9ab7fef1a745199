# @package _global_
# Your own images, sound or EEG, from data.path.
defaults:
  - override /shift: [noise, fgsm, generated]
data:
  name: custom
  family: ${family_of:${data.kind},${data.path}}
  validation_share: 0.15
