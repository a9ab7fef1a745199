# For W&B's own sweep server: wandb sweep sweeps/wandb/learning_rate.yaml, then wandb agent ID.
# Each parameter is a Hydra override. The search reads a metric of the validation data, so test data chooses nothing.
project: misgiving
program: train.py
method: bayes
metric: {name: val/risk/augrc, goal: minimize}
parameters:
  model: {values: [exvdp, unvdp, envdp]}
  recipe.learning_rate: {distribution: log_uniform_values, min: 0.0003, max: 0.01}
  recipe.penalty_weight: {values: [0.003, 0.01, 0.03]}
command: ["${env}", "${interpreter}", "${program}", data=mnist, logger.mode=online, "${args_no_hyphens}"]
