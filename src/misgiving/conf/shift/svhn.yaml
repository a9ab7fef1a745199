svhn:
  _target_: misgiving.shifts.NovelData
  path: null
