class_mean:
  _target_: misgiving.detectors.ClassMean
