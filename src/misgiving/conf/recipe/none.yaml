# @package _global_
# Trains nothing: for net=own, which is then judged as it is.
defaults:
  - /recipe/default@recipe
  - _self_
  - override /model: plain
recipe:
  name: none
