dropout:
  samples: 20
