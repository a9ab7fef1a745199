"""One job, from a Hydra config to a run folder."""
