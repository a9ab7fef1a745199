"""The built-in networks, and how each method wraps one."""

from misgiving.networks.blueprint import Blueprint

__all__ = ["Blueprint"]
