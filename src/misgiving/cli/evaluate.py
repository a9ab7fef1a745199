"""`misgiving evaluate`."""

from argparse import Namespace

from misgiving.cli.train import CONF, train
from misgiving.errors import ConfigError
from misgiving.runs import Run

_FIXED = ("model", "net", "recipe", "seed", "warm_start", "sweep", "launcher", "data")
_STILL_OPEN = (
    "data.root",
    "data.path",
    "data.download",
    "data.skip_unreadable",
    "recipe.thresholds_from",
    "model.samples",
    "model.draws",
)


def run(arguments: Namespace) -> None:
    earlier = Run(arguments.run)
    keys = [override.lstrip("+~").split("=")[0] for override in arguments.overrides]
    for key in keys:
        if key.split(".")[0] in _FIXED and key not in _STILL_OPEN:
            raise ConfigError(f"{key} belongs to training, which evaluate does not repeat. Use `misgiving train`.")
    choices = {group: earlier.config[group]["name"] for group in ("model", "data")}
    choices = {group: name for group, name in choices.items() if (CONF / group / f"{name}.yaml").exists()}
    if earlier.config["net"]["name"] in ("pretrained", "own"):  # the size of the standard shifts follows it
        choices["net"] = earlier.config["net"]["name"]
    if "shift" not in keys:
        shifts = dict.fromkeys(
            entry.shift for entry in earlier.record.sets if entry.shift in earlier.config.get("shift", {})
        )
        choices["shift"] = f"[{','.join(map(str, shifts)) or 'none'}]"
    if "detector" not in keys:
        choices["detector"] = f"[{','.join(earlier.config.get('detector', {})) or 'none'}]"
    if "logger" not in keys and earlier.config["logger"]["mode"] == "disabled":
        choices["logger"] = "none"
    for name, settings in earlier.config.get("shift", {}).items():  # some shifts cannot be composed without one
        if "shift" not in keys and settings.get("path") and f"shift.{name}.path" not in keys:
            choices[f"shift.{name}.path"] = settings["path"]
    train(
        [*(f"{group}={choice}" for group, choice in choices.items()), f"evaluate={arguments.run}", *arguments.overrides]
    )
