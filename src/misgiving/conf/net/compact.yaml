defaults: [auto, _self_]
name: compact
activation: relu
dropout: 0.1
width: ${pick:${data.family},{mnist:0.25},1.0}
