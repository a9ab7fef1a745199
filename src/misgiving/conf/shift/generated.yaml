generated:
  _target_: misgiving.shifts.GeneratedCorruptions
  samples: 100  # for each corruption and severity
