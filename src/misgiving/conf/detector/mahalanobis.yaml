mahalanobis:
  _target_: misgiving.detectors.Mahalanobis
