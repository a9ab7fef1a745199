fgsm:
  _target_: misgiving.shifts.Attack
  levels: [0.002, 0.01, 0.03, 0.1, 0.2]  # ε, as a share of the pixel range or a signal's own
  samples: ${pick:${net.costly},{true:16},1000}
