fsdd:
  _target_: misgiving.shifts.SpokenDigits
  path: null
