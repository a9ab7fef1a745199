# Those that do not run the model again.
defaults: [entropy, kl_uniform, energy, temperature, mahalanobis, relative_mahalanobis, knn, vim, trust_lapse]
