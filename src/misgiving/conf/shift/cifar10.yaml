cifar10:
  _target_: misgiving.shifts.NovelData
  path: null
