_target_: misgiving.models.Laplace
name: laplace
layers: auto  # or all, last, a count or a list of names
prior_precision: null  # by default chosen on validation data
exact: false  # true uses every training input and class, in place of a sample
