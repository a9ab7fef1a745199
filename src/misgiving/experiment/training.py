"""From a config to splits and a trained model."""

import logging
import math
import sys
import warnings
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from hydra.utils import get_class
from pytorch_lightning.callbacks import Callback, TQDMProgressBar
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from misgiving.data.batches import steps_in_an_epoch
from misgiving.data.splits import Splits, make_splits
from misgiving.errors import ConfigError
from misgiving.experiment import processes
from misgiving.experiment.checkpoints import History, Log
from misgiving.experiment.data_module import SplitsModule
from misgiving.experiment.settings import Config, data_settings_of, library_of, recipe_of
from misgiving.experiment.store import Entry, plugged_in_code
from misgiving.inputs.augmentation import Augmentation
from misgiving.models import VDP, Method, Plain, Recipe
from misgiving.networks import Blueprint
from misgiving.utils.tensors import fingerprint

# Of one stage of training; a later stage is keyed by the weights it starts from.
_WITHOUT_EFFECT_ON_WEIGHTS = ("accelerator", "enable_progress_bar", "thresholds_from", "name", "vdp_steps")


def load_splits(config: Config) -> Splits:
    library = library_of(config)
    parts = library.data_set(config["data"]["name"], config["data"]["path"], ("train", "test"))
    return make_splits(parts, library.kind, data_settings_of(config))


def build_module(config: Config, splits: Splits) -> Method:
    recipe, net, options = recipe_of(config), dict(config["net"]), dict(config["model"])
    kind, name = get_class(options.pop("_target_")), options.pop("name")
    net |= {"init_deviation": recipe.init_deviation, **splits.kind.network_options()}
    torch.manual_seed(config["seed"])
    try:
        network = Blueprint(name, net.pop("name"), splits.kind.shape, len(splits.classes), **net)
        return kind(network, recipe, len(splits.train), **options)
    except TypeError as error:
        raise ConfigError(f"A setting under model or net is wrong: {error}") from error


def data_module(splits: Splits, recipe: Recipe, seed: int) -> SplitsModule:
    batch_size, share = recipe.batch_size_for(len(splits.train)), processes.share()
    if min(batch_size, len(splits.train)) < 2 * share.processes:
        raise ConfigError(
            f"A batch of {batch_size} cannot be divided among {share.processes}: raise recipe.batch_size."
        )
    augment = Augmentation(recipe.crop, recipe.flip, recipe.erase, recipe.warp, recipe.equalise)
    return SplitsModule(splits, batch_size, augment, seed, share)


def make_trainer(config: Config, callbacks: list[Callback], **fixed: Any) -> pl.Trainer:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="pytorch_lightning", category=FutureWarning)
    warnings.filterwarnings("ignore", "The `srun` command is available")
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


def train(config: Config, module: Method, splits: Splits, log: Log) -> History:
    """Train `module`, or fetch its weights from the store. Returns the curves."""
    steps = module.recipe.vdp_steps
    if config["warm_start"] or steps is None or not isinstance(module, VDP):
        return _fit(config, module, splits, log, bool(config["warm_start"]), [])
    # The means come from the plain network, at under half the cost. All rules, and model=plain, share that network.
    torch.manual_seed(config["seed"])
    plain = Plain(module.blueprint, module.recipe, module.train_size)
    history = _fit(config, plain, splits, log, False, [])
    module.start_from(plain.classifier)
    epochs = math.ceil(steps / steps_in_an_epoch(module.train_size, module.recipe.batch_size_for(module.train_size)))
    limits = {"max_epochs": min(epochs, len(history) or 1), "limit_train_batches": steps // epochs}
    return _fit(config | {"trainer": config["trainer"] | limits}, module, splits, log, True, history)


def _fit(config: Config, module: Method, splits: Splits, log: Log, warm: bool, before: History) -> History:
    settings = {**asdict(module.recipe), **config["trainer"]}
    identity = {
        "blueprint": asdict(module.blueprint),
        "class": [type(module).__qualname__, *plugged_in_code(config["model"])],
        "settings": {key: value for key, value in settings.items() if key not in _WITHOUT_EFFECT_ON_WEIGHTS},
        "seed": config["seed"],
        "data": [splits.train.fingerprint, splits.val.fingerprint, splits.classes],
        "start": fingerprint(module.classifier.state_dict()) if warm else None,
    }
    data, entry = data_module(splits, module.recipe, config["seed"]), Entry.of(Path(config["store"]), identity)
    return entry.load_or_train(module, data, partial(make_trainer, config), log, before)
