defaults:
  - _self_
  - model: exvdp
  - recipe: default
  - detector: all
  - net: auto
  - shift: []  # each data set brings its standard suite
  - data: digits
  - trainer: default
  - logger: wandb
  - row: null
  - sweep: null
  - launcher: null
  - override hydra/job_logging: none

seed: 0
witness: null  # a second, pretrained encoder for the monitor: its name or folder, or true for the default one
warm_start: null  # a run folder whose weights training starts from
distillation: null  # a teacher for the plain first stage, as in sweep/paper_cifar10_cpu.yaml
store: outputs/store  # trained weights and the features of pretrained networks, shared by all runs
scores_only: false  # write no bundle and no report
evaluate: null  # set by `misgiving evaluate`: the run whose model is used in place of training

net:
  source: null  # for pretrained, a model's name or folder; for own, package.module:function
  classes: null  # for own: the data's class names, in the order of the network's outputs
  costly: false  # shifts then take fewer samples
  size: null  # the remaining ones are for pretrained
  hidden: 0
  fine_tune: false
  fine_tune_epochs: 3
  fine_tune_rate: 2e-5

recipe: {net: null, width: null, activation: null, dropout: null, shift: null}  # older names of net.* and recipe.crop

data:
  kind: null  # images, text, audio or eeg; by default what the data holds
  root: null  # $MISGIVING_DATA, else the user's cache folder
  path: null
  download: true
  file_column: null  # of a table, if it has none of the usual names; likewise the next two
  text_column: null
  label_column: null
  class_level: null  # 2 if the classes are the folders inside the top folders
  skip_unreadable: false  # leave out damaged files, in place of stopping
  rules: 2  # 1 finds files and splits them as release 0.1 did, for evaluating its runs
  levels: null  # [black, white] of images with more than 8 bits; by default from the data
  size: null  # side, or [height, width]; by default the images' own, up to 224
  sample_rate: null  # of signals, in Hz; by default their own, up to 16,000 for audio and 256 for EEG
  seconds: null  # the length of a clip or an EEG window
  channels: null  # EEG channels by name; by default the first recording's
  classes: null  # names for integer labels
  known: null  # the classes to train on; by default all
  mirror: false  # whether a mirrored image keeps its class
  held_out: ${oc.select:shift.held_out.classes,${oc.create:[]}}
  group: null  # the column whose groups a split keeps together; by default patient, speaker and the like
  group_pattern: null  # or a regular expression that finds the group in an id
  validation_share: ${pick:${recipe.name}_${data.name},{paper_mnist:0.02,paper_cifar10:0.02},0.1}  # the paper has none
  test_share: 0.2  # if the source has no test split
  train_share: 1.0  # of what is left for training, for studies of its size
  split_seed: 0

monitor:
  max_error: null  # the share of accepted answers that may be wrong, in place of flag_rate
  coverage: 0.95  # of the prediction sets
  flag_rate: null  # 5%, or the least that a small validation set allows
  reject_rate: null  # 1%, likewise
  drift_rate: null  # 0.1%, likewise
  window: ${pick:${data.family},{eeg:25},10}
  novelty: all  # or texture, to rest it on the appearance alone
  cues: []  # registered cues to use besides the usual ones
  references: 5000
  coreset: null  # a share of the training set or a count; by default 2%, and at least 50 a class
  layers: null
  ablation: false  # also score risk and novelty without each kind of cue

benchmark:  # of sweep=real_world
  files: null  # the folder with its data; by default the data root
  row: null  # each row sets these three
  splits: 1
  final: false  # whether the row was kept out of development

statistical:
  sigmas: [0.05, 0.1, 0.2, 0.3, 0.4, 0.5]
  confidence: 0.99
  samples: ${pick:${net.costly},{true:24},2000}

streams:
  count: 1000
  length: 10000

hydra:
  output_subdir: null
  job:
    chdir: false
    name: misgiving
  run:
    dir: outputs/runs/${now:%Y-%m-%d_%H-%M-%S}_${model.name}_${data.name}_${unique:}
  sweep:
    dir: outputs/sweeps/${sweep_name:}
    subdir: ${model.name}_${data.name}_seed${seed}_${job_name:}
  callbacks:
    ray:
      _target_: misgiving.experiment.launchers.QuietRay
    comparison:
      _target_: misgiving.experiment.sweep.Comparison
