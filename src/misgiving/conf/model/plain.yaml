_target_: misgiving.models.Plain
name: plain
