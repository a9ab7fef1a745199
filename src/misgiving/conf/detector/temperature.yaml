temperature:
  _target_: misgiving.detectors.Temperature
