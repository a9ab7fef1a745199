energy:
  _target_: misgiving.detectors.Energy
