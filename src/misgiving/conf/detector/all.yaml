# msp, risk, novelty and the predictive variance run in any case.
defaults: [entropy, kl_uniform, energy, temperature, odin, dropout, mahalanobis, relative_mahalanobis, knn, vim,
  trust_lapse, signal_energy]
