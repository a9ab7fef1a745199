trust_lapse:
  _target_: misgiving.detectors.TrustLapse
