signal_energy:
  _target_: misgiving.detectors.SignalEnergy
