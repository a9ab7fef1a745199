name: default
net: compact
width: ${pick:${data.family},{mnist:0.25,cifar10:1.0}}
activation: relu
dropout: 0.1
init_deviation: null
init_variance: null

epochs: ${pick:${data.family},{mnist:8,cifar10:28}}
cool_down: ${pick:${data.family},{mnist:0.0,cifar10:0.5}}
vdp_steps: 300
bfloat16: true
batch_size: 64
schedule: cosine
learning_rate: 4e-3
final_learning_rate: 0.0
variance_rate_factor: 10.0
weight_decay: ${pick:${data.family},{mnist:0.1,cifar10:0.15}}

loss: elbo
penalty_weight: 0.01
penalty_by_fan_in: false

shift: ${pick:${data.family},{mnist:0,cifar10:3}}
flip: ${data.mirror}
erase: ${pick:${data.family},{mnist:0.0,cifar10:0.3}}
thresholds_from: val
