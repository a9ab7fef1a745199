noise:
  _target_: misgiving.shifts.GaussianNoise
  snr: [30, 20, 15, 10, 5, 0, -5]  # dB
  sigmas: null  # deviations in units of the pixel range, in place of snr
  samples: 1000
