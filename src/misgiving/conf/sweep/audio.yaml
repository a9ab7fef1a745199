# @package _global_
# TRUST-LAPSE's table, streams and counterfactual on spoken digits: python train.py sweep=audio
defaults:
  - override /data: speech_commands
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: plain
      seed: 0,1,2
