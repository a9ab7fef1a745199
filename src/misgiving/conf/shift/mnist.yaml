mnist:
  _target_: misgiving.shifts.NovelData
  path: null
  distance: far
  samples: ${pick:${net.costly},{true:2000},null}
