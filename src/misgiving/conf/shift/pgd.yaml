pgd:
  _target_: misgiving.shifts.Attack
  levels: [0.01, 0.03, 0.1]
  samples: ${pick:${net.costly},{true:8},500}
  steps: 10
