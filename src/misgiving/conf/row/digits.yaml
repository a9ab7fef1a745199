# @package _global_
# The default run: digits, with 8 and 9 held out.
defaults:
  - override /model: exvdp
  - override /data: digits
  - override /shift: held_out
benchmark: {row: digits}
