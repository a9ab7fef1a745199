"""A resolved config, and the objects that its groups stand for."""

from dataclasses import fields
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from misgiving.data.library import Library
from misgiving.data.settings import DataSettings
from misgiving.errors import ConfigError
from misgiving.forms import Kind
from misgiving.models import Recipe

Config = dict[str, Any]


def _kind(config: Config) -> Kind:
    family = config["data"]["family"]
    return family if family in ("audio", "eeg") else "images"


def library_of(config: Config) -> Library:
    return Library.at(config["data"]["root"], config["data"]["download"], _kind(config))


def data_settings_of(config: Config) -> DataSettings:
    given = {field.name: config["data"][field.name] for field in fields(DataSettings) if field.name != "kind"}
    for key in ("classes", "known", "channels"):  # Hydra reads a numeral as a number, and one name as no list
        if given[key] is not None:
            given[key] = [str(name) for name in (given[key] if isinstance(given[key], list) else [given[key]])]
    return DataSettings(_kind(config), **given)


def recipe_of(config: Config) -> Recipe:
    try:
        recipe = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Recipe), config["recipe"]))
    except OmegaConfBaseException as error:
        raise ConfigError(f"The setting recipe.{error.full_key} is wrong: {str(error).splitlines()[0]}") from error
    assert isinstance(recipe, Recipe)
    return recipe
