name: default
net: paper_${data.family}
activation: ${pick:${data.family},{mnist:relu,cifar10:elu}}
dropout: 0.1
init_deviation: null
init_variance: null

epochs: ${pick:${data.family},{mnist:10,cifar10:30}}
batch_size: 50
schedule: cosine
learning_rate: 3e-3
final_learning_rate: 0.0
variance_rate_factor: 10.0
weight_decay: 0.02

loss: elbo
penalty_weight: 0.01
penalty_by_fan_in: false

shift: ${pick:${data.family},{mnist:0,cifar10:2}}
flip: ${data.mirror}
thresholds_from: val
