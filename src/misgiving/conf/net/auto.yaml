# The network that the recipe names for this model and data.
name: ${recipe.net}
activation: ${recipe.activation}
dropout: ${recipe.dropout}
width: ${recipe.width}  # multiplies the number of filters
