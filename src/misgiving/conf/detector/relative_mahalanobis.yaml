relative_mahalanobis:
  _target_: misgiving.detectors.RelativeMahalanobis
