"""Writes a run's bundle, once it is known to rebuild the network that the run measured."""

from pathlib import Path

import torch

from misgiving.data.examples import Examples
from misgiving.models import Method
from misgiving.monitor import Monitor
from misgiving.nn import logits_of
from misgiving.nn.replica import replicate

_COMPARED = 4
_ROUNDING = 1e-3


@torch.no_grad()
def _is_rebuilt(module: Method, examples: Examples) -> bool:
    with torch.random.fork_rng([]):
        rebuilt = module.blueprint.build(module.make).to(module.device).eval()
    x = examples.sample(_COMPARED).for_network().to(module.device)
    try:
        rebuilt.load_state_dict(module.classifier.state_dict())
    except RuntimeError:
        return False
    found, expected = logits_of(rebuilt(x.clone())), logits_of(replicate(module.classifier)(x))
    return found.shape == expected.shape and bool((found - expected).abs().max() <= _ROUNDING * expected.abs().max())


def write_bundle(monitor: Monitor, module: Method, examples: Examples, folder: Path) -> list[str]:
    """Returns a note if the bundle cannot hold the network."""
    if _is_rebuilt(module, examples):
        monitor.save(folder)
        return []
    monitor.blueprint = None
    monitor.save(folder)
    return [
        f"{type(module).__name__} changes its network, so the bundle cannot build it. It holds the weights, in "
        "weights.safetensors. Load those into your network, and give that to misgiving.load as model=."
    ]
