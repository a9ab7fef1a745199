vim:
  dimensions: null  # half the features, up to 256
