kl_uniform: {}
