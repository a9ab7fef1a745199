# Your own network, from net.source=package.module:function.
name: own
activation: relu  # these three have no effect on it
dropout: 0.0
width: 1.0
