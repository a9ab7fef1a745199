mahalanobis: {}
