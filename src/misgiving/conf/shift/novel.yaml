novel:
  _target_: misgiving.shifts.NovelData
  path: ???  # inputs of classes that the model has never seen
  distance: null  # near or far, to be averaged with others of that kind
  samples: null
