kl_uniform:
  _target_: misgiving.detectors.KLUniform
