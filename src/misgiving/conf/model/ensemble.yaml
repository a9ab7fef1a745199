_target_: misgiving.models.DeepEnsemble
name: ensemble
members: 5
