"""The network that is trained on a backbone's features."""

from collections import OrderedDict

from torch import nn

from misgiving.networks.builder import Builder
from misgiving.nn.standardising import Standardise


def head(builder: Builder) -> nn.Module:
    """A linear layer. With `hidden` units, one more layer comes before it."""
    layers: dict[str, nn.Module] = {"standardise": Standardise(builder.shape[0])}
    if builder.hidden:
        layers |= {"hidden": nn.Linear(builder.shape[0], builder.hidden), "act": builder.activation()}
    if builder.dropout:
        layers["dropout"] = nn.Dropout(builder.dropout)
    linear = nn.Linear(builder.hidden or builder.shape[0], builder.classes)
    linear.weight.data *= 0.1  # with fewer inputs than features, training would leave much of this noise in place
    return nn.Sequential(OrderedDict(layers, linear=linear))


def on_backbone(backbone: nn.Module, classifier: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(backbone=backbone, head=classifier))
