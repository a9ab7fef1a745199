"""Brings the run folders and the settings of earlier releases to the present ones."""

from typing import Any

FORMAT = 2
# Keys of `recipe` that are now at home elsewhere. The manual of release 0.1 names them, so they are still taken.
MOVED_FROM_RECIPE = {
    "net": "net.name",
    "width": "net.width",
    "activation": "net.activation",
    "dropout": "net.dropout",
    "shift": "recipe.crop",
}
RENAMED_METRICS = {"mistrust": "shift_auroc"}


def migrated(version: int, record: dict[str, Any]) -> dict[str, Any]:
    if version < 2:
        config, inputs = record["config"], {"kind": "images", **record["inputs"]}
        recipe = {key: value for key, value in config["recipe"].items() if key not in MOVED_FROM_RECIPE}
        changed = {
            "recipe": recipe | {"crop": config["recipe"]["shift"]},
            "data": config["data"]
            | {"kind": inputs["kind"], "rules": 1, "channels": config["data"]["channels"] or inputs.get("channels")},
            "monitor": config["monitor"] | {"cues": []},
        }
        record = record | {"inputs": inputs, "config": config | changed}
    config = {"scores_only": False, "witness": None, "benchmark": {"row": None}} | record["config"]
    return record | {"config": config}
