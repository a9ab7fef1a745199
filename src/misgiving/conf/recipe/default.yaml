name: default
init_deviation: null
init_variance: null

epochs: ${pick:${net.name},{pretrained:20,contours:10},${pick:${data.family},{mnist:8,cifar10:40,audio:40,eeg:30,text:10},30}}
plain_start: null
vdp_steps: 100
bfloat16: true
batch_size: null  # 32 to 256, by the size of the training set
optimizer: ${pick:${net.name},{own:adamw},muon}
schedule: linear
learning_rate: ${pick:${net.name},{pretrained:4e-3,own:1e-3},1e-2}
final_learning_rate: 0.0
variance_rate_factor: 10.0
weight_decay: 0.1

loss: elbo
penalty_weight: 0.01
penalty_by_fan_in: false

crop: ${pick:${net.name},{contours:2},${pick:${data.family},{cifar10:3},0}}
flip: ${data.mirror}
erase: ${pick:${data.family},{cifar10:0.35},0.0}
mix: ${pick:${net.name},{contours:0.5},0.0}
warp: ${pick:${data.family},{audio:0.07,eeg:0.1},0.0}
equalise: ${pick:${data.family},{audio:10.0},0.0}
thresholds_from: val
