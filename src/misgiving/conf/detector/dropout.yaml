dropout:
  _target_: misgiving.detectors.Dropout
  samples: 20
