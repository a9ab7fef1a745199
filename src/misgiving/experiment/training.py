"""From a config to splits and a trained model."""

import logging
import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Callback, TQDMProgressBar
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from torch import nn

from misgiving.data.batches import OrderedBatches, steps_in_an_epoch
from misgiving.data.splits import Splits, make_splits
from misgiving.errors import ConfigError
from misgiving.experiment import processes
from misgiving.experiment.checkpoints import History, Log
from misgiving.experiment.data_module import SplitsModule
from misgiving.experiment.provenance import plugged_in_code
from misgiving.experiment.settings import (
    NOT_OF_THE_BLUEPRINT,
    Config,
    class_named,
    data_settings_of,
    library_of,
    recipe_of,
)
from misgiving.experiment.store import Entry
from misgiving.inputs import InputKind
from misgiving.inputs.augmentation import Augmentation
from misgiving.models import VDP, Laplace, MCDropout, Method, Plain, Recipe
from misgiving.models.student import Student
from misgiving.networks import Blueprint
from misgiving.utils.console import progress, say
from misgiving.utils.tensors import fingerprint

# Of one stage of training; a later stage is keyed by the weights it starts from.
_WITHOUT_EFFECT_ON_WEIGHTS = (
    "accelerator",
    "enable_progress_bar",
    "thresholds_from",
    "name",
    "vdp_steps",
    "plain_start",
)


def load_splits(config: Config, adapt: Callable[[InputKind], InputKind] | None = None) -> Splits:
    library = library_of(config)
    parts = library.data_set(config["data"]["name"], config["data"]["path"], ("train", "test"))
    return make_splits(parts, library.kind, data_settings_of(config), adapt)


def build_module(config: Config, splits: Splits, make: Callable[[], nn.Module] | None = None, **fields: Any) -> Method:
    """`make` returns a user's own network, and `fields` replace those of the blueprint."""
    recipe, options = recipe_of(config), dict(config["model"])
    kind, name = class_named(options.pop("_target_")), options.pop("name")
    net = {key: value for key, value in config["net"].items() if key not in NOT_OF_THE_BLUEPRINT}
    net |= {"net": config["net"]["name"], "shape": splits.kind.shape, "init_deviation": recipe.init_deviation}
    torch.manual_seed(config["seed"])
    try:
        network = Blueprint(name, classes=len(splits.classes), **net | splits.kind.network_options() | fields)
        return kind(network, recipe, len(splits.train), **options, **({"make": make} if make else {}))
    except TypeError as error:
        raise ConfigError(f"A setting under model or net is wrong: {error}") from error


def data_module(splits: Splits, recipe: Recipe, seed: int) -> SplitsModule:
    batch_size, share = recipe.batch_size_for(len(splits.train)), processes.share()
    if min(batch_size, len(splits.train)) < 2 * share.processes:
        raise ConfigError(
            f"A batch of {batch_size} cannot be divided among {share.processes}: raise recipe.batch_size."
        )
    augment = Augmentation(recipe.crop, recipe.flip, recipe.erase, recipe.warp, recipe.equalise, recipe.mix)
    return SplitsModule(splits, batch_size, augment, seed, share)


def make_trainer(config: Config, callbacks: list[Callback], **fixed: Any) -> pl.Trainer:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="pytorch_lightning", category=FutureWarning)
    warnings.filterwarnings("ignore", "The `srun` command is available")
    warnings.filterwarnings("ignore", "Found .* in eval mode")  # a backbone keeps its batch statistics
    settings = {"enable_model_summary": False, "num_sanity_val_steps": 0, **config["trainer"], **fixed}
    settings["enable_progress_bar"] = settings["enable_progress_bar"] and sys.stdout.isatty()
    if settings["enable_progress_bar"]:
        callbacks = [*callbacks, TQDMProgressBar(refresh_rate=10)]
    if processes.share().processes > 1:
        settings = {"strategy": "ddp", "use_distributed_sampler": False} | settings
    try:
        return pl.Trainer(callbacks=callbacks, logger=False, plugins=[processes.environment()], **settings)
    except (TypeError, ValueError, MisconfigurationException) as error:
        raise ConfigError(f"A setting under trainer is wrong: {error}") from error


def device_of(config: Config) -> torch.device:
    return make_trainer(config, [], enable_checkpointing=False).strategy.root_device


def train(
    config: Config,
    module: Method,
    splits: Splits,
    log: Log,
    before: History | None = None,
    prepare: Callable[[Method], None] = lambda untrained: None,
) -> History:
    """Train `module`, or fetch its weights from the store. Returns the curves, after those from `before`."""
    history = _train_weights(config, module, splits, log, before or [], prepare)
    fit_posterior(config, module, splits)
    return history


def _train_weights(
    config: Config, module: Method, splits: Splits, log: Log, before: History, prepare: Callable[[Method], None]
) -> History:
    recipe, warm = module.recipe, bool(config["warm_start"])
    plain_config = _with_trainer(config, {"max_epochs": recipe.for_plain_start().epochs} if recipe.plain_start else {})
    wraps_plain = type(module) is MCDropout or isinstance(module, Laplace)
    if warm and not isinstance(module, Laplace):
        return fit(config, module, splits, log, True, before)
    if isinstance(module, Plain) and not wraps_plain:
        module.recipe, config = recipe.for_plain_start(), plain_config
    if not (wraps_plain or module.recipe.plain_start or (isinstance(module, VDP) and recipe.vdp_steps)):
        prepare(module)
        return fit(config, module, splits, log, False, before)
    # All other methods share one plain network in the store.
    torch.manual_seed(config["seed"])
    prepare(plain := Plain(module.blueprint, recipe.for_plain_start(), module.train_size, module.make))
    if warm:
        plain.classifier.load_state_dict(module.classifier.state_dict(), strict=False)
    history = fit(plain_config, plain, splits, log, warm, before)
    if config.get("distillation"):
        history = _distil(config, plain, splits, log, history)
    module.start_from(plain.classifier)
    if wraps_plain:
        return history
    limits = {}
    if isinstance(module, VDP) and (steps := recipe.vdp_steps):
        module.slow_down_means()
        count = math.ceil(steps / steps_in_an_epoch(module.train_size, recipe.batch_size_for(module.train_size)))
        limits = {"max_epochs": min(count, len(history) - len(before) or 1), "limit_train_batches": steps // count}
    return fit(_with_trainer(config, limits), module, splits, log, True, history)


def _distil(config: Config, plain: Method, splits: Splits, log: Log, before: History) -> History:
    """Trains a teacher, and then lets `plain` learn from it."""
    settings = config["distillation"]
    torch.manual_seed(config["seed"])
    teacher = Plain(replace(plain.blueprint, **settings["teacher"]), Recipe(**settings["recipe"]), plain.train_size)
    fit(_with_trainer(config, {"max_epochs": teacher.recipe.epochs}), teacher, splits, lambda _: None, False, [])
    student = Student(plain.blueprint, replace(plain.recipe, **settings["student"]), plain.train_size)
    student.learn_from(teacher.classifier, plain.classifier)
    config = _with_trainer(config, {"max_epochs": student.recipe.epochs})
    return fit(config | {"own_code": [fingerprint(teacher.state_dict())]}, student, splits, log, True, before)


def _with_trainer(config: Config, settings: dict[str, Any]) -> Config:
    return config | {"trainer": config["trainer"] | settings}


def fit_posterior(config: Config, module: Method, splits: Splits) -> None:
    """Of a Laplace model, whose weights are trained."""
    if isinstance(module, Laplace):
        say("Fitting the posterior")
        train, val = (OrderedBatches(examples, splits.classes) for examples in (splits.train, splits.val))
        batches = (x for x, _, _ in progress(train, "Reading the training set", len(train)))
        module.to(device_of(config)).fit_posterior(batches, len(splits.train), ((x, y) for x, y, _ in val), splits.kind)


def fit(config: Config, module: Method, splits: Splits, log: Log, warm: bool, before: History) -> History:
    """One stage of training. Weights that the seed alone does not decide are part of its identity."""
    settings, code = {**asdict(module.recipe), **config["trainer"]}, plugged_in_code(config["model"])
    identity = {
        "blueprint": asdict(module.blueprint),
        "class": [type(module).__qualname__, *code, *config.get("own_code", [])],
        "settings": {key: value for key, value in settings.items() if key not in _WITHOUT_EFFECT_ON_WEIGHTS},
        "seed": config["seed"],
        "data": [splits.train.fingerprint, splits.val.fingerprint, splits.classes],
        "start": fingerprint(module.state_dict()) if warm or code or module.make else None,
    }
    data, entry = data_module(splits, module.recipe, config["seed"]), Entry.of(Path(config["store"]), identity)
    return entry.load_or_train(module, data, partial(make_trainer, config), log, before)
