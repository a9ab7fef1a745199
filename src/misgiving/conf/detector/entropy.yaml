entropy:
  _target_: misgiving.detectors.Entropy
