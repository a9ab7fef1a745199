generated:
  _target_: misgiving.shifts.GeneratedCorruptions
  samples: ${pick:${net.costly},{true:5},100}  # for each corruption and severity
