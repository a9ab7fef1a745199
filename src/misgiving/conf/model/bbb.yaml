_target_: misgiving.models.BBB
name: bbb
samples: 20
deviation: 0.003  # of each weight, at the start
