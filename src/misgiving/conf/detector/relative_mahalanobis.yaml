relative_mahalanobis: {}
