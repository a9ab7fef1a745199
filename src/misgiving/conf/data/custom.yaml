# @package _global_
# Your own images, text, sound or EEG, from data.path.
defaults:
  - override /shift: [noise, fgsm, generated]
data:
  name: custom
  family: ${family_of:${data.kind},${data.path},${data.file_column}}
  validation_share: 0.15
