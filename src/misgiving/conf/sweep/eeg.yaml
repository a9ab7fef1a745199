# @package _global_
# TRUST-LAPSE's table and streams on EEG: python train.py sweep=eeg data.path=TRAINING shift.novel.path=OTHER_SITE
defaults:
  - override /data: eeg
  - override /shift: [novel, controls]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: plain
      seed: 0,1,2
