"""The covariance J Σ Jᵀ of a model's outputs. Nothing is computed before it is asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from misgiving.errors import ConversionError
from misgiving.nn.covariance import Covariance
from misgiving.nn.gradients import Gradients
from misgiving.nn.moments import Moments
from misgiving.nn.posteriors import Posterior, pieces
from misgiving.nn.recording import Pass, Recording
from misgiving.nn.structures import rows_of, tensors_of, with_tensors

if TYPE_CHECKING:
    from misgiving.nn.linearised import Linearised

_DIRECTIONS_AT_ONCE = 32  # each holds as many values as the pass did

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Backward = Callable[[Tensor], Mapping[str, Gradients]]
Question = Callable[[Backward, Mapping[str, Posterior], Tensor], Tensor]


@dataclass(eq=False)
class Call:
    """One call of a model. It is `recorded` as long as autograd holds its graph, and is run again otherwise."""

    model: Linearised
    arguments: Arguments
    differentiable: bool
    recorded: Pass | None = None

    def moments(self, result: Tensor, place: int, count: int) -> Moments | Tensor:
        """For the tensor at `place` among those that the network returned."""
        mean = result.clone() if self.differentiable else result.detach().clone()
        if count == 1 and mean.shape[:1] != (1,):  # the network has squeezed its batch away
            mean = mean.unsqueeze(0)
        if mean.requires_grad:
            mean.register_hook(self._forget)
        if not mean.is_floating_point() or mean.shape[:1] != (count,):
            return mean
        return Moments(mean, FirstOrder(self, place, mean.detach()))

    def _forget(self, _: Tensor) -> None:
        self.recorded = None


class _MixedInputs(Exception):
    pass


@dataclass(eq=False)
class FirstOrder(Covariance):
    """Each direction that is asked for costs one backward pass, for all inputs at once."""

    call: Call
    place: int
    mean: Tensor

    def marginal(self, at: Tensor | None = None) -> Tensor:
        identity = torch.eye(self.mean.shape[1:].numel(), dtype=self.mean.dtype, device=self.mean.device)
        return self._answer(_variances, identity.unsqueeze(0)).view(self.mean.shape)

    def quadratic(self, directions: Tensor, at: Tensor | None = None) -> Tensor:
        directions = directions.reshape(*directions.shape[:2], self.mean.shape[1:].numel())
        if directions.shape[1] == 1:
            return self._answer(_variances, directions).unsqueeze(2)
        return self._answer(_covariances, directions)

    def _answer(self, question: Question, directions: Tensor) -> Tensor:
        call = self.call
        with torch.inference_mode(False), torch.no_grad():
            answer = self._compute(question, call.arguments, directions.clone(), call.recorded)
        if not (call.differentiable and torch.is_grad_enabled()):
            return answer

        def again(directions: Tensor, *inputs: Tensor) -> Tensor:
            with sdpa_kernel(SDPBackend.MATH):  # the fused kernels have no second derivative
                return self._compute(question, with_tensors(call.arguments, list(inputs)), directions, None)

        operands = [directions, *tensors_of(call.arguments)]
        return _Recomputed.apply(again, answer, len(operands), *operands, *call.model.parameters())

    def _compute(self, question: Question, arguments: Arguments, directions: Tensor, recorded: Pass | None) -> Tensor:
        model, differentiable = self.call.model, torch.is_grad_enabled()
        if not model.gaussian_weights:
            raise ConversionError("This model has no posterior yet. Fit one, or load its state dict.")
        recorded = recorded or model.record(arguments)
        recording = Recording(tensors_of(recorded.result)[self.place], recorded)
        directions = directions.expand(recording.count, -1, -1)

        def backward(direction: Tensor) -> Mapping[str, Gradients]:
            if (found := recording.gradients(direction, differentiable)) is None:
                raise _MixedInputs
            return found

        try:
            with torch.autocast("cuda" if directions.is_cuda else "cpu", enabled=False):
                return question(backward, {name: model.posterior(name) for name in model.gaussian_weights}, directions)
        except _MixedInputs:
            alone = [slice(row, row + 1) for row in range(recording.count)]
            return torch.cat([self._compute(question, rows_of(arguments, row), directions[row], None) for row in alone])


def _variances(backward: Backward, posteriors: Mapping[str, Posterior], directions: Tensor) -> Tensor:
    count = len(directions)

    def along(direction: Tensor) -> Tensor:
        shares = []
        for name, gradients in backward(direction).items():
            parts = pieces(count, posteriors[name].values_per_input(gradients))
            found = [posteriors[name].variance(gradients if len(parts) == 1 else gradients[part]) for part in parts]
            shares.append(found[0] if len(parts) == 1 else torch.cat(found))
        return torch.stack(shares).sum(0) if shares else direction.new_zeros(count)

    return torch.stack([along(direction) for direction in directions.unbind(1)], 1)


def _covariances(backward: Backward, posteriors: Mapping[str, Posterior], directions: Tensor) -> Tensor:
    count, blocks = len(directions), directions.split(_DIRECTIONS_AT_ONCE, 1)
    found: dict[tuple[int, int], Tensor] = {}
    for first, block in enumerate(blocks):
        left = [backward(direction) for direction in block.unbind(1)]
        for second in range(first, len(blocks)):
            right = left if second == first else [backward(direction) for direction in blocks[second].unbind(1)]
            total = directions.new_zeros(count, len(left), len(right))
            for name in left[0]:
                total = total + _between(posteriors[name], [g[name] for g in left], [g[name] for g in right], count)
            found[second, first], found[first, second] = total.mT, total
    places = range(len(blocks))
    return torch.cat([torch.cat([found[first, second] for second in places], 2) for first in places], 1)


def _between(posterior: Posterior, left: Sequence[Gradients], right: Sequence[Gradients], count: int) -> Tensor:
    blocks = []
    for part in pieces(count, posterior.values_per_input(left[0]) * len(left)):
        pairs = {gradients: posterior.pair(gradients[part]) for gradients in {*left, *right}}
        blocks.append(torch.stack([pairs[g][0] for g in left], 1) @ torch.stack([pairs[g][1] for g in right], 2))
    return torch.cat(blocks)


class _Recomputed(torch.autograd.Function):
    """Gives a `value` its gradient by computing it again. Second derivatives thus cost only those who ask for them."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[..., Tensor], value: Tensor, operands: int, *tensors: Tensor) -> Tensor:
        ctx.compute, ctx.operands = compute, operands
        ctx.save_for_backward(*tensors)
        return value.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        needed, tensors = ctx.needs_input_grad[3:], list(ctx.saved_tensors)
        tensors[: ctx.operands] = [x.detach().requires_grad_(x.requires_grad) for x in tensors[: ctx.operands]]
        with torch.enable_grad():
            value = ctx.compute(*tensors[: ctx.operands])
        if not value.requires_grad:
            return (None,) * len(ctx.needs_input_grad)
        leaves = [x for x, is_needed in zip(tensors, needed, strict=True) if is_needed]
        found = iter(torch.autograd.grad(value, leaves, grad, allow_unused=True))
        return None, None, None, *(next(found) if is_needed else None for is_needed in needed)
