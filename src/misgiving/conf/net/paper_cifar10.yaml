defaults: [auto, _self_]
name: paper_cifar10
activation: elu
dropout: 0.2
width: 1.0
