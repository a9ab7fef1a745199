vim:
  _target_: misgiving.detectors.ViM
  dimensions: null  # half the features, up to 256
