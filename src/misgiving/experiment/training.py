"""From a config to splits and a trained model."""

import logging
import math
import warnings
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from hydra.utils import get_class
from omegaconf import OmegaConf
from pytorch_lightning.callbacks import Callback, TQDMProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from misgiving.data.batches import Augmentation
from misgiving.data.library import Library
from misgiving.data.module import SplitsModule
from misgiving.data.splits import Splits, make_splits
from misgiving.errors import ConfigError
from misgiving.experiment.store import Entry, History
from misgiving.models import VDP, Method, Plain, Recipe
from misgiving.networks import Blueprint
from misgiving.tensors import fingerprint

Config = dict[str, Any]

# Of one stage of training; a later stage is keyed by the weights it starts from.
_WITHOUT_EFFECT_ON_WEIGHTS = ("accelerator", "enable_progress_bar", "thresholds_from", "name", "cool_down")


def library_of(config: Config) -> Library:
    return Library.at(config["data"]["root"], config["data"]["download"])


def recipe_of(config: Config) -> Recipe:
    recipe = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Recipe), config["recipe"]))
    assert isinstance(recipe, Recipe)
    return recipe


def load_splits(config: Config) -> Splits:
    data = config["data"]
    parts = library_of(config).data_set(data["name"], data["path"], ("train", "test"))
    names = None if data["classes"] is None else [str(name) for name in data["classes"]]
    shares = data["validation_share"], data["test_share"]
    return make_splits(parts, names, data["size"], data["held_out"], *shares, data["split_seed"])


def build_module(config: Config, splits: Splits) -> Method:
    recipe, net, options = recipe_of(config), dict(config["net"]), dict(config["model"])
    kind, name = get_class(options.pop("_target_")), options.pop("name")
    torch.manual_seed(config["seed"])
    try:
        network = Blueprint(
            name, net.pop("name"), splits.shape, len(splits.classes), **net, init_deviation=recipe.init_deviation
        )
        return kind(network, recipe, len(splits.train), **options)
    except TypeError as error:
        raise ConfigError(f"A setting under model or net is wrong: {error}") from error


def data_module(splits: Splits, recipe: Recipe, seed: int) -> SplitsModule:
    return SplitsModule(splits, recipe.batch_size, Augmentation(recipe.shift, recipe.flip, recipe.erase), seed)


def make_trainer(config: Config, callbacks: list[Callback], **fixed: Any) -> pl.Trainer:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="pytorch_lightning", category=FutureWarning)
    if config["trainer"]["enable_progress_bar"]:
        callbacks = [*callbacks, TQDMProgressBar(refresh_rate=50)]
    settings = {
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
        **config["trainer"],
        **fixed,
    }
    try:
        trainer = pl.Trainer(callbacks=callbacks, logger=False, **settings)
    except (TypeError, ValueError, MisconfigurationException) as error:
        raise ConfigError(f"A setting under trainer is wrong: {error}") from error
    if trainer.world_size > 1:
        raise ConfigError("A run uses one device: set trainer.devices=1.")
    return trainer


def train(config: Config, module: Method, splits: Splits, logger: Logger | None) -> History:
    """Train `module`, or fetch its weights from the store. Returns the curves."""
    steps = module.recipe.vdp_steps
    if config["warm_start"]:
        return _fit(config, module, splits, logger, True, [])
    if steps is None or not isinstance(module, VDP):
        return _from_scratch(config, module, splits, logger)
    # The means come from the plain network, at under half the cost. All rules, and model=plain, share that network.
    torch.manual_seed(config["seed"])
    plain = Plain(module.blueprint, module.recipe, module.train_size)
    history = _from_scratch(config, plain, splits, logger)
    module.start_from(plain.classifier)
    epochs = math.ceil(steps / max(1, module.train_size // module.recipe.batch_size))
    limits = {"max_epochs": min(epochs, len(history) or 1), "limit_train_batches": steps // epochs}
    return _fit(config | {"trainer": config["trainer"] | limits}, module, splits, logger, True, history)


def _from_scratch(config: Config, module: Method, splits: Splits, logger: Logger | None) -> History:
    """The main cycle of the schedule, and then the recipe's cool-down: a second cycle at a quarter of the rate."""
    recipe, history = module.recipe, _fit(config, module, splits, logger, False, [])
    if epochs := int(recipe.cool_down * len(history)):
        module.recipe = replace(recipe, learning_rate=recipe.learning_rate / 4)
        other_batches = {"seed": config["seed"] + 2**32, "trainer": config["trainer"] | {"max_epochs": epochs}}
        history = _fit(config | other_batches, module, splits, logger, True, history)
        module.recipe = recipe
    return history


def _fit(config: Config, module: Method, splits: Splits, logger: Logger | None, warm: bool, before: History) -> History:
    recipe = module.recipe
    settings = {**asdict(recipe), **config["trainer"]}
    identity = {
        "blueprint": asdict(module.blueprint),
        "class": type(module).__qualname__,
        "settings": {key: value for key, value in settings.items() if key not in _WITHOUT_EFFECT_ON_WEIGHTS},
        "seed": config["seed"],
        "data": [splits.train.fingerprint, splits.val.fingerprint, splits.classes],
        "start": fingerprint(module.classifier.state_dict()) if warm else None,
    }
    entry = Entry.of(Path(config["store"]), identity)
    return entry.load_or_train(
        module, data_module(splits, recipe, config["seed"]), partial(make_trainer, config), logger, before
    )
