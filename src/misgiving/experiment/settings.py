"""A resolved and checked config, and the objects that its groups stand for."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, Literal

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat, PositiveInt, StrictBool, ValidationError

from misgiving.data.library import Library
from misgiving.data.settings import DataSettings, Names, Share
from misgiving.errors import ConfigError
from misgiving.inputs import KINDS, Images
from misgiving.inputs.images import MAX_SIDE
from misgiving.models import Recipe
from misgiving.monitor.cues import CUES
from misgiving.runs.migrations import MOVED_FROM_RECIPE

Config = dict[str, Any]

NOT_OF_THE_BLUEPRINT = (
    "name",
    "source",
    "size",
    "classes",
    "costly",
    "fine_tune",
    "fine_tune_epochs",
    "fine_tune_rate",
)
_FROM_ELSEWHERE = ("pretrained", "own")
_PATHS = ("path", "root", "warm_start", "evaluate")
_PUBLISHED_FAMILIES = ("mnist", "cifar10")


class _Data(DataSettings):
    download: StrictBool


class _Logger(BaseModel):
    mode: Literal["offline", "online", "disabled"]


class _Monitor(BaseModel):
    ablation: StrictBool
    coreset: PositiveFloat | None
    cues: list[str]
    novelty: Literal["all", "texture"]
    references: PositiveInt


class _Net(BaseModel):
    classes: Names
    fine_tune: StrictBool
    fine_tune_epochs: PositiveInt
    fine_tune_rate: PositiveFloat
    hidden: NonNegativeInt
    size: Annotated[int, Field(ge=16, le=MAX_SIDE)] | None
    source: str | None


class _Statistical(BaseModel):
    confidence: Share


class _Streams(BaseModel):
    count: NonNegativeInt
    length: PositiveInt


class _Trainer(BaseModel):
    num_nodes: PositiveInt


class _Checked(BaseModel):
    """The settings that no constructor sees before training, where a slip would cost a run."""

    seed: int = Field(ge=0, lt=2**32, strict=True)
    data: _Data
    logger: _Logger
    monitor: _Monitor
    net: _Net
    recipe: Recipe
    statistical: _Statistical
    streams: _Streams
    trainer: _Trainer


def _wrong(key: str, cause: str) -> ConfigError:
    return ConfigError(f"The setting {key} is wrong: {cause.rstrip('.')}.")


def _absolute(settings: dict[str, Any]) -> None:
    """Paths as they will still be right from another folder."""
    for key, value in settings.items():
        if isinstance(value, dict):
            _absolute(value)
        elif key in _PATHS and value is not None:
            settings[key] = str(Path(str(value)).expanduser().absolute())


def resolve(composed: DictConfig, overrides: list[str]) -> Config:
    """Plain values, with each setting under its present name."""
    try:
        composed.data.family = family = composed.data.family  # looked up once, since that may read files
        kinds = {kind.family(): kind.name for kind in KINDS.all()} | dict.fromkeys(_PUBLISHED_FAMILIES, Images.name)
        if family not in kinds:
            raise _wrong("data.family", f"it must be one of {', '.join(kinds)}, not {family!r}")
        if composed.recipe.name == "paper" and family not in _PUBLISHED_FAMILIES:
            raise ConfigError("recipe=paper is for images: no other recipe was published.")
        config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise _wrong(str(error.full_key), str(error).splitlines()[0]) from error
    config["data"]["kind"] = config["data"]["kind"] or kinds[family]
    stated = {override.lstrip("+").split("=")[0] for override in overrides}
    for old, new in MOVED_FROM_RECIPE.items():
        group, key = new.split(".")
        if (value := config["recipe"].pop(old, None)) is not None and new not in stated:
            config[group][key] = value
    config["net"]["name"] = config["net"]["name"] or KINDS[config["data"]["kind"]].networks[0]
    config["detector"] = {name: settings for name, settings in config.get("detector", {}).items() if settings}
    _absolute(config)
    if config["net"]["name"] == "pretrained" and (source := config["net"]["source"]) and Path(str(source)).is_dir():
        config["net"]["source"] = str(Path(str(source)).absolute())
    return config


def check(config: Config) -> None:
    try:
        _Checked.model_validate(config)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].replace("Input should", "it must", 1)
        raise _wrong(".".join(map(str, first["loc"][:2])), f"{cause}, not {first['input']!r}") from error
    kind = KINDS[config["data"]["kind"]]
    net = config["net"]
    if net["name"] not in (*kind.networks, *_FROM_ELSEWHERE):
        raise _wrong("net", f"{net['name']!r} is no network for {kind.name}: {', '.join(kind.networks)}")
    if net["name"] not in _FROM_ELSEWHERE and net["source"] is not None:
        raise _wrong("net.source", "it needs net=pretrained or net=own")
    for key in ("size", "hidden", "fine_tune"):
        if net[key] and net["name"] != "pretrained":
            raise _wrong(f"net.{key}", "it needs net=pretrained")
    if config["recipe"]["name"] == "none" and net["name"] != "own":
        raise _wrong("recipe", "none trains nothing, so it needs net=own")
    if config["recipe"]["name"] == "none" and config["model"]["name"] == "ensemble":
        raise _wrong("model", "an ensemble must be trained, and recipe=none trains nothing")
    for name in config["monitor"]["cues"]:
        CUES[name]


def class_named(target: str) -> Any:
    try:
        return resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(
            f"{target} cannot be imported: {error}. For a file in this folder, run python -m misgiving."
        ) from error


def library_of(config: Config) -> Library:
    return Library.at(
        config["data"]["root"], config["data"]["download"], KINDS[config["data"]["kind"]], data_settings_of(config)
    )


def data_settings_of(config: Config) -> DataSettings:
    return DataSettings.model_validate(config["data"])


def recipe_of(config: Config) -> Recipe:
    return Recipe(**config["recipe"])
