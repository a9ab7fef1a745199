cifar100:
  _target_: misgiving.shifts.NovelData
  path: null
  distance: ${pick:${data.name},{cifar10:near},far}
  samples: ${pick:${net.costly},{true:2000},null}
