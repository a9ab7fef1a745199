# @package _global_
# A sweep's jobs side by side on Ray: on this machine, or with hydra.launcher.ray.init.address=auto on a cluster.
defaults:
  - override /hydra/launcher: ray
hydra:
  mode: MULTIRUN
  launcher:
    ray:
      init:
        address: local
      remote:
        num_cpus: 1
        num_gpus: 0  # a job sees only the GPUs that it asks for
        max_calls: 1  # a fresh process for each job
