defaults: [auto, _self_]
name: resnet9
activation: relu
dropout: 0.1
width: 1.0
