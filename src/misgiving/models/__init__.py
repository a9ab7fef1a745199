"""A LightningModule for each method."""

from misgiving.models.base import Method
from misgiving.models.bbb import BBB
from misgiving.models.plain import DeepEnsemble, MCDropout, Plain
from misgiving.models.recipe import Recipe
from misgiving.models.vdp import VDP, EnVDP, ExVDP, UnVDP

__all__ = ["BBB", "VDP", "DeepEnsemble", "EnVDP", "ExVDP", "MCDropout", "Method", "Plain", "Recipe", "UnVDP"]
