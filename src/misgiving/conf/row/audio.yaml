# @package _global_
# Spoken digits against other words.
defaults:
  - override /model: plain
  - override /data: speech_commands
  - override /shift: held_out
benchmark: {row: audio, final: true}
