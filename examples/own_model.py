"""Monitor a network that misgiving did not train: timm's ResNet-18 with a new head. Needs `pip install timm`.

python examples/own_model.py TRAIN VAL BUNDLE    # TRAIN and VAL hold class folders
misgiving score BUNDLE photos/ --model examples.own_model:build
"""

import sys

import timm
import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

import misgiving


def build():
    """The network and its preprocessing. Yours would load trained weights; this head is seeded and untrained."""
    torch.manual_seed(0)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=3)
    return model, timm.data.create_transform(input_size=64)


if __name__ == "__main__":
    model, transform = build()
    train, val = (DataLoader(ImageFolder(folder, transform), batch_size=64) for folder in sys.argv[1:3])
    monitor = misgiving.Monitor.fit(model, train, val)
    monitor.save(sys.argv[3])
    print(monitor.assess(next(iter(val))[0]).verdict)
