labelled:
  _target_: misgiving.shifts.LabelledData
  path: ???  # inputs of the model's own classes, from another site, camera or time
