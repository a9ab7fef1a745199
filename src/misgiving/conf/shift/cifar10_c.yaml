cifar10_c:
  _target_: misgiving.shifts.OfficialCorruptions
  path: null
  samples: ${pick:${net.costly},{true:100},1000}  # for each corruption
  url: https://zenodo.org/record/2535967/files/CIFAR-10-C.tar
  md5: 56bf5dcef84df0e2308c6dcbcbbd8499
  megabytes: 2918
  folder: CIFAR-10-C
  # The paper's 15, which are not the usual benchmark's.
  corruptions: [brightness, contrast, defocus_blur, elastic_transform, fog, frost, gaussian_blur, gaussian_noise,
    glass_blur, impulse_noise, jpeg_compression, motion_blur, pixelate, saturate, shot_noise]
