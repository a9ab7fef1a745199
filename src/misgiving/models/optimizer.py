"""AdamW, with Muon's orthogonal steps for the filters of convolutions (Jordan et al., 2024)."""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 5
_SIZE_OF_ADAMS_STEP = 0.2  # as a root mean square; with it, both kinds of step share one rate and one decay


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with all singular values near 1, by Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x, (a, b, c) = matrix / (matrix.norm() + 1e-7), _QUINTIC
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Optimizer(torch.optim.AdamW):
    """Groups with a `muon` precision take orthogonal steps. torch's own Muon refuses filters, which are not 2-D."""

    def __init__(self, groups: list[dict[str, Any]], rate: float, weight_decay: float) -> None:
        super().__init__(groups, rate, weight_decay=weight_decay, fused=True)
        self._step_supports_amp_scaling = False  # in float16, the scaler must itself skip a step that overflowed

    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        groups = self.param_groups
        self.param_groups = [group for group in groups if not group.get("muon")]
        try:
            super().step()
        finally:
            self.param_groups = groups
        for group in groups:
            for filters in group["params"] if group.get("muon") else []:
                self._orthogonal_step(filters, group)
        return loss

    @torch.no_grad()
    def _orthogonal_step(self, filters: Tensor, group: dict[str, Any]) -> None:
        if filters.grad is None:
            return
        if not (state := self.state[filters]):
            state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(filters)}  # AdamW loads a step for each
        state["momentum"].lerp_(filters.grad, 1 - _MOMENTUM)
        direction = filters.grad.lerp(state["momentum"], _MOMENTUM).movedim(1, -1)
        step = orthogonalised(direction.flatten(1).to(getattr(torch, group["muon"])))
        size = group["lr"] * _SIZE_OF_ADAMS_STEP * max(step.shape) ** 0.5
        filters.mul_(1 - group["lr"] * group["weight_decay"])
        filters.movedim(1, -1).add_(step.reshape(direction.shape), alpha=-size)
