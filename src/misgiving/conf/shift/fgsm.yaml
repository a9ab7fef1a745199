fgsm:
  _target_: misgiving.shifts.Attack
  levels: [0.002, 0.01, 0.03, 0.1, 0.2]  # ε, in units of the pixel range
  samples: 1000
