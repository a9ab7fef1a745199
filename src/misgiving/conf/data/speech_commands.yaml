# @package _global_
# Spoken digits, with the corpus's other words as novel inputs.
defaults:
  - override /shift: [noise, fgsm, generated, held_out, fsdd, controls]
data:
  name: speech_commands
  family: audio
  known: [zero, one, two, three, four, five, six, seven, eight, nine]
  sample_rate: 8000  # FSDD's, or its missing upper band would give it away
  seconds: 1.0
  validation_share: 0.15
