controls:
  _target_: misgiving.shifts.Controls
