# The network that suits the recipe, the model and the data. Without a name, it is the default for the kind of input.
name: ${pick:${recipe.name}_${data.family},{paper_mnist:${pick:${model.name},{bbb:mlp},paper_mnist},paper_cifar10:paper_cifar10},${pick:${data.name},{mnist:contours},${pick:${data.family},{mnist:compact},null}}}
activation: ${pick:${recipe.name}_${data.family},{paper_mnist:${pick:${model.name},{unvdp:elu,envdp:elu},relu},paper_cifar10:elu},relu}
dropout: ${pick:${recipe.name}_${data.family},{paper_mnist:${pick:${model.name},{mcdropout:0.1},0.0},paper_cifar10:0.2},0.1}
width: ${pick:${recipe.name},{paper:1.0},${pick:${data.family},{mnist:0.25},1.0}}  # multiplies the number of filters
