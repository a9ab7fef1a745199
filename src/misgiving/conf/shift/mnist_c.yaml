mnist_c:
  _target_: misgiving.shifts.OfficialCorruptions
  path: null
  samples: ${pick:${net.costly},{true:100},1000}  # for each corruption
  url: https://zenodo.org/record/3239543/files/mnist_c.zip
  md5: 4b34b33045869ee6d424616cd3a65da3
  megabytes: 247
  folder: mnist_c
  corruptions: [brightness, canny_edges, dotted_line, fog, glass_blur, impulse_noise, motion_blur, rotate, scale,
    shear, shot_noise, spatter, stripe, translate, zigzag]
