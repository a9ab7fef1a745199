defaults: [auto, _self_]
name: ngrams
activation: relu
dropout: 0.1
width: 1.0
