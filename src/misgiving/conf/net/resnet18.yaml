defaults: [auto, _self_]
name: resnet18
activation: relu
dropout: ${pick:${model.name},{mcdropout:0.1},0.0}
width: 1.0
