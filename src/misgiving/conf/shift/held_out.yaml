held_out:
  _target_: misgiving.shifts.HeldOutClasses
  classes: auto  # the last fifth, unless data.held_out names them
