defaults: [auto, _self_]
name: audio_absolute
activation: relu
dropout: 0.1
width: 1.0
