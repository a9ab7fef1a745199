"""`misgiving export`."""

from argparse import Namespace

from misgiving.cli.inputs import open_bundle
from misgiving.cli.writers import refuse_existing
from misgiving.errors import ConfigError
from misgiving.utils.console import say


def run(arguments: Namespace) -> None:
    if arguments.output.suffix.lower() != ".onnx":
        raise ConfigError(f"The output must end in .onnx, not {arguments.output.name}.")
    if not arguments.overwrite:
        refuse_existing(arguments.output)
    open_bundle(arguments)[0].export(arguments.output)
    say(
        f"Wrote {arguments.output} ({arguments.output.stat().st_size / 1e6:,.1f} MB), which gives the bundle's answers."
    )
