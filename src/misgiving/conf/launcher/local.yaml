# @package _global_
# submitit's local executor: all jobs of a sweep at once, on this machine. A rehearsal for launcher=slurm.
defaults:
  - override /hydra/launcher: submitit_local
hydra:
  mode: MULTIRUN
  launcher:
    timeout_min: 10080
