_target_: misgiving.models.FirstOrder
name: first_order
