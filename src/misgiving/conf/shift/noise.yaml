noise:
  _target_: misgiving.shifts.GaussianNoise
  snr: [30, 20, 15, 10, 5, 0, -5]  # dB
  sigmas: null  # deviations as a share of the pixel range or a signal's own, in place of snr
  samples: ${pick:${net.costly},{true:24},1000}
  clip: ${pick:${recipe.name},{paper:false},true}  # to the pixel range
