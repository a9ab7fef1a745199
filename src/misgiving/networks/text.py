"""The network for text."""

from torch import nn

from misgiving.networks.builder import Builder
from misgiving.nn.ngrams import HashedNgrams

_BUCKETS = 1 << 17


def ngrams(builder: Builder) -> nn.Module:
    """Embeddings of hashed words, word pairs and runs of characters; one hidden layer; a linear layer."""
    width, units = builder.filters(64), builder.filters(256)
    layers = {"ngrams": HashedNgrams(_BUCKETS, width), "hidden": nn.Linear(width, units), "act": builder.activation()}
    return builder.with_head(layers, units)
