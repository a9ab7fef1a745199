mode: offline  # nothing leaves the machine unless this is "online"
project: ${oc.env:WANDB_PROJECT,misgiving}  # the agent of a W&B sweep sets these two
entity: ${oc.env:WANDB_ENTITY,null}
group: null  # by default, the sweep's name
