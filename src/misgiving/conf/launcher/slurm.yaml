# @package _global_
# A sweep as a Slurm array. Name hydra.launcher.partition, and hydra.launcher.gpus_per_node for GPUs.
defaults:
  - override /hydra/launcher: submitit_slurm
hydra:
  mode: MULTIRUN
  launcher:
    timeout_min: 720
    cpus_per_task: 4
    mem_gb: 16
    nodes: ${trainer.num_nodes}
    tasks_per_node: ${trainer.devices}
    max_num_timeout: 10  # a job that runs out of time is queued again, and goes on from its checkpoint
