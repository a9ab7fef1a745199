_target_: misgiving.models.EnVDP
name: envdp
draws: 8
