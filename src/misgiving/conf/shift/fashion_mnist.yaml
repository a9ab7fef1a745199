fashion_mnist:
  _target_: misgiving.shifts.NovelData
  path: null
