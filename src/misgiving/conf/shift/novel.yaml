novel:
  _target_: misgiving.shifts.NovelData
  path: ???  # images of classes that the model has never seen
