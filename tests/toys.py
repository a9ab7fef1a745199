"""A classifier that is right by construction, in parts that tests can arrange."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from misgiving import Monitor


def points(count=200, distance=6.0):
    y = torch.arange(count) % 3
    return torch.randn(count, 8) + distance * torch.eye(8)[y], y


def loader(*tensors, **options):
    return DataLoader(TensorDataset(*(tensors or points())), 50, **options)


def layers():
    body, head = nn.Linear(8, 8, bias=False), nn.Linear(8, 3, bias=False)
    body.weight.data, head.weight.data = torch.eye(8).flip(0), torch.eye(8).flip(1)[:3].clone()
    return body, head


class Toy(nn.Module):
    """`run(self, ...)` is its forward pass, over `body`, `head` and any further `parts`."""

    def __init__(self, run=lambda net, x: net.head(net.body(x)), **parts):
        super().__init__()
        (self.body, self.head), self.run = layers(), run
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.run(self, x)


def fitted(model, **options):
    torch.manual_seed(1)
    return Monitor.fit(model, loader(), loader(), **options)
