noise:
  _target_: misgiving.shifts.GaussianNoise
  levels: [0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5]  # σ, in units of the pixel range
  snr: null  # levels in dB, in place of σ
  samples: 1000
