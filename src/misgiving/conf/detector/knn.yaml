knn:
  _target_: misgiving.detectors.KNN
  k: 10
