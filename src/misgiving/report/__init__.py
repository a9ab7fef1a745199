"""Tables, figures, HTML and W&B, from run folders alone."""
