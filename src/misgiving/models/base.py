"""What the LightningModules of all methods share: everything but the objective."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torchmetrics.aggregation import MeanMetric

from misgiving.errors import TrainingError
from misgiving.models.optimizer import Optimizer
from misgiving.models.recipe import Recipe
from misgiving.networks import Blueprint
from misgiving.nn import Belief, logits_of

_STEPS_BETWEEN_CHECKS = 50  # reading a loss makes a GPU wait
_VARIANCE_PARAMETERS = ("rho", "log_deviation")


class Objective(NamedTuple):
    """The loss is the sum of the two."""

    fit: Tensor
    penalty: Tensor | None = None


class Method(pl.LightningModule):
    """A subclass names its method in `networks.blueprint.METHODS` and states its objective."""

    method: ClassVar[str]

    def __init__(
        self,
        network: Blueprint,
        recipe: Recipe,
        train_size: int,
        make: Callable[[], nn.Module] | None = None,
        **options: Any,
    ) -> None:
        """`make` returns a user's own plain network."""
        super().__init__()
        self.recipe, self.train_size, self.make = recipe, train_size, make
        self.blueprint = replace(network, method=self.method, options=options)
        self.classifier = self.blueprint.build(make).train()
        self.val_accuracy = MeanMetric()
        self._unchecked: list[Tensor] = []
        self._checked: list[Tensor] = []

    @property
    def uses_bfloat16(self) -> bool:
        """Only where the hardware computes in it. Emulated, it is many times slower than float32."""
        if self.device.type == "cuda":
            return self.recipe.bfloat16 and torch.cuda.is_bf16_supported(including_emulation=False)
        return self.recipe.bfloat16 and self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()

    def objective(self, x: Tensor, y: Tensor) -> Objective:
        raise NotImplementedError

    def start_from(self, trained: nn.Module) -> None:
        """Take a trained plain network's weights."""
        self.classifier = self.blueprint.build(lambda: trained).train()

    def per_sample(self, kl: Tensor) -> Tensor:
        """A divergence over all weights, as it enters the mean loss of a sample. The batch size plays no part."""
        return kl * (self.recipe.penalty_weight / self.train_size)

    def forward(self, x: Tensor) -> Belief:
        return self.classifier(x)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        named = [(name, x) for name, x in self.classifier.named_parameters() if x.requires_grad]
        variances = [parameter for name, parameter in named if name.endswith(_VARIANCE_PARAMETERS)]
        means = [parameter for name, parameter in named if not name.endswith(_VARIANCE_PARAMETERS)]
        recipe, precision = self.recipe, "bfloat16" if self.uses_bfloat16 else "float32"
        most_axes = 2 if recipe.optimizer == "muon" else math.inf
        groups: list[dict[str, Any]] = [
            {"params": [mean for mean in means if mean.dim() <= most_axes], "factor": 1.0},
            {"params": [mean for mean in means if mean.dim() > most_axes], "factor": 1.0, "muon": precision},
            {"params": variances, "factor": recipe.variance_rate_factor, "weight_decay": 0.0},
        ]
        groups = [group for group in groups if group["params"]]
        return Optimizer(groups, recipe.learning_rate, recipe.weight_decay)

    def on_train_start(self) -> None:
        self._total_steps = self.trainer.estimated_stepping_batches
        # At its usual pace, batch norm would end a very short training with statistics close to their starting values.
        for layer in self.classifier.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                from_scratch = layer.num_batches_tracked == self.global_step
                layer.momentum = min(1.0, max(0.1, 10 / self._total_steps)) if from_scratch else 0.1

    def training_step(self, batch: tuple[Tensor, Tensor], index: int) -> Tensor:
        if len(self._unchecked) >= _STEPS_BETWEEN_CHECKS:
            self._check_losses()
        rate = self.recipe.rate_at(self.global_step / self._total_steps)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = rate * group["factor"]
        fit, penalty = self.objective(*batch)
        terms = torch.stack([fit, torch.zeros_like(fit) if penalty is None else penalty])
        self._unchecked.append(terms.detach())
        return terms.sum()

    def validation_step(self, batch: tuple[Tensor, Tensor, Any], index: int) -> None:
        self.val_accuracy.update((logits_of(self(batch[0])).argmax(1) == batch[1]).float())
        self.log("val/accuracy", self.val_accuracy, prog_bar=True, batch_size=len(batch[1]))

    def on_train_epoch_end(self) -> None:
        # Lightning saves the checkpoint after this hook, so a bad epoch never replaces a good one.
        self._check_losses()
        if not all(value.isfinite().all() for value in self.classifier.state_dict().values()):
            raise TrainingError(f"The weights became NaN or infinite by step {self.global_step}.")
        fit, penalty = torch.cat(self._checked).mean(0)
        self._checked.clear()
        losses = {"train/loss": fit + penalty, "train/fit": fit, "train/penalty": penalty}
        self.log_dict(losses, batch_size=1, sync_dist=True)

    def _check_losses(self) -> None:
        if self._unchecked:
            terms = torch.stack(self._unchecked)
            self._unchecked.clear()
            self._checked.append(terms)
            if len(bad := (~terms.isfinite().all(1)).nonzero()):
                step = self.global_step - len(terms) + int(bad[0]) + 1
                raise TrainingError(f"The loss became NaN or infinite at step {step}.")

    def test_step(self, batch: Any, index: int) -> Tensor:
        """The batch's inputs as this model meets them: an attack depends on the model. Callbacks score them."""
        return batch.inputs_for(self.classifier)
