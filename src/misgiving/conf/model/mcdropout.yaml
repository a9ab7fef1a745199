_target_: misgiving.models.MCDropout
name: mcdropout
samples: 20
