# @package _global_
# Seizures in the Bonn set, against recordings from New Delhi.
defaults:
  - override /model: plain
  - override /data: eeg
  - override /shift: novel
benchmark: {row: eeg}
data:
  path: ${benchmark_file:eeg_bonn.npz}
shift:
  novel:
    path: ${benchmark_file:eeg_delhi.npz}
    distance: far
