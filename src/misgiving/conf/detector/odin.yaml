odin:
  _target_: misgiving.detectors.ODIN
  temperature: 1000.0
  step: 0.0014
