knn:
  k: 10
