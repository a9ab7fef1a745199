entropy: {}
