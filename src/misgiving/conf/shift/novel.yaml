novel:
  _target_: misgiving.shifts.NovelData
  path: ???  # inputs of classes that the model has never seen
