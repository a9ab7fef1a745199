# Arguments of Lightning's Trainer. Add others with a plus, as in +trainer.gradient_clip_val=1.
accelerator: auto
devices: 1  # more than one process trains and evaluates by DDP
num_nodes: 1
precision: 32-true
max_epochs: ${recipe.epochs}
max_steps: -1
limit_train_batches: null
enable_progress_bar: true
