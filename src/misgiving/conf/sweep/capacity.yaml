# @package _global_
# Does the latent score depend on the encoder's capacity? python train.py sweep=capacity
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: plain
      data: cifar10
      shift: svhn
      detector: trust_lapse
      recipe.epochs: 3
      net.width: 0.25,0.5,1.0
