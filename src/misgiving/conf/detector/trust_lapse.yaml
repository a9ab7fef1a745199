trust_lapse: {}
