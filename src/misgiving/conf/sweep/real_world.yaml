# @package _global_
# The monitor against simple detectors, on the models that people use: python train.py sweep=real_world
# Weights, features and costly scores stay in the store, so a second run only scores.
defaults:
  - override /detector: peers
  - override /logger: none
scores_only: true
statistical: {sigmas: []}
streams: {count: 0}
hydra:
  mode: MULTIRUN
  sweep:
    subdir: ${benchmark.row}_${data.split_seed}
  sweeper:
    params:
      row: glob(*)
      data.split_seed: range(10)
