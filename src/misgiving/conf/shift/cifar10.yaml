cifar10:
  _target_: misgiving.shifts.NovelData
  path: null
  distance: ${pick:${data.name},{cifar100:near},far}
  samples: ${pick:${net.costly},{true:2000},null}
