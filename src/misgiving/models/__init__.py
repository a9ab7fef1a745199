"""A LightningModule for each method."""

from misgiving.models.base import Method
from misgiving.models.bbb import BBB
from misgiving.models.laplace import Laplace
from misgiving.models.plain import DeepEnsemble, MCDropout, Plain
from misgiving.models.recipe import Recipe
from misgiving.models.vdp import VDP, EnVDP, ExVDP, FirstOrder, UnVDP

__all__ = [
    "BBB",
    "VDP",
    "DeepEnsemble",
    "EnVDP",
    "ExVDP",
    "FirstOrder",
    "Laplace",
    "MCDropout",
    "Method",
    "Plain",
    "Recipe",
    "UnVDP",
]
