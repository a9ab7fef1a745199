# @package _global_
# Your own EEG, from data.path: an .npz file, or EDF files with a table of intervals.
defaults:
  - override /shift: [noise, fgsm, generated, controls]
data:
  name: eeg
  family: eeg
  validation_share: 0.2
