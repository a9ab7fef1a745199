# The simple detectors that the benchmark holds ours against, besides msp.
defaults: [energy, odin, class_mean, mahalanobis, relative_mahalanobis, vim, _self_]
knn_1: {_target_: misgiving.detectors.KNN, k: 1}
knn_5: {_target_: misgiving.detectors.KNN, k: 5}
mahalanobis_unit: {_target_: misgiving.detectors.Mahalanobis, unit_length: true}
relative_mahalanobis_unit: {_target_: misgiving.detectors.RelativeMahalanobis, unit_length: true}
max_logit: {_target_: misgiving.detectors.PytorchOOD}
fdbd: {_target_: misgiving.detectors.PytorchOOD}
nnguide: {_target_: misgiving.detectors.PytorchOOD}
react: {_target_: misgiving.detectors.PytorchOOD}
ash: {_target_: misgiving.detectors.PytorchOOD}
