pgd:
  _target_: misgiving.shifts.Attack
  levels: [0.01, 0.03, 0.1]
  samples: 500
  steps: 10
