_target_: misgiving.models.ExVDP
name: exvdp
