_target_: misgiving.models.UnVDP
name: unvdp
