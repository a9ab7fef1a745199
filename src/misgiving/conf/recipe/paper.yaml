# As published. The paper leaves open, and we chose: the crops and flips, and BBB's penalty weight.
name: paper
init_deviation: 0.05
init_variance: ${pick:${data.family},{mnist:0.105083,cifar10:0.00100728}}  # softplus of -2.2 and of -6.9

epochs: ${pick:${data.family},{mnist:20,cifar10:500}}
optimizer: adamw
plain_start: null
vdp_steps: null
bfloat16: false
batch_size: 50
schedule: quadratic
learning_rate: ${pick:${data.family},{mnist:1e-3,cifar10:2e-4}}
final_learning_rate: 1e-4
variance_rate_factor: 1.0
weight_decay: 0.0

loss: paper
penalty_weight: ${pick:${model.name},{bbb:0.02},${pick:${data.family},{mnist:0.01,cifar10:1e-5}}}
penalty_by_fan_in: ${pick:${data.family},{mnist:true,cifar10:false}}

crop: ${pick:${data.family},{mnist:0,cifar10:4}}
flip: ${data.mirror}
erase: 0.0
mix: 0.0
warp: 0.0
equalise: 0.0
thresholds_from: test
