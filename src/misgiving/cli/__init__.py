"""The `misgiving` command. Each subcommand imports what it needs only when it runs."""

import argparse
import io
import os
import sys
from pathlib import Path

from misgiving.errors import MisgivingError
from misgiving.utils.interpreter import import_quickly, without_teardown


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("misgiving", description="Says when not to trust a classifier.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("train", help="train and evaluate; takes Hydra overrides, and -m for a sweep", add_help=False)

    evaluate = commands.add_parser(
        "evaluate", help="try a run's model on more shifts or detectors, in a new run folder"
    )
    evaluate.add_argument("run", type=Path, metavar="RUN", help="a run folder")
    evaluate.add_argument("overrides", nargs="*", metavar="OVERRIDE", help="such as shift=pgd or detector.knn.k=50")

    report = commands.add_parser("report", help="build the report of a run, or one comparison of several")
    report.add_argument("folders", type=Path, nargs="+", metavar="RUN_OR_SWEEP")
    report.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="default: the folder itself, if it is only one"
    )
    report.add_argument("--overwrite", action="store_true", help="replace another report in DIR")
    report.add_argument("--wandb", action="store_true", help="also publish it as a W&B report")

    def with_bundle(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument("bundle", type=Path, metavar="BUNDLE", help="a bundle, or the run folder that holds it")
        command.add_argument(
            "--model",
            metavar="MODULE:FUNCTION",
            help="for a bundle of your own network: a function that returns the network and its preprocessing",
        )
        if name != "export":
            command.add_argument(
                "--device", default="auto", help="such as cpu or cuda:1; default: CUDA if there is any"
            )
        return command

    def with_inputs(name: str, summary: str) -> argparse.ArgumentParser:
        command = with_bundle(name, summary)
        command.add_argument(
            "inputs",
            nargs="*",
            metavar="INPUT",
            help="files, folders, tables or .npz; by default, paths (for a text model, texts) are read from stdin",
        )
        command.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
        command.add_argument(
            "--column", metavar="NAME", help="a table's column of texts or files, if its name is unusual"
        )
        command.add_argument(
            "--channels", metavar="A,B", help="for EEG: the recording's channels to use, in the model's order"
        )
        return command

    score = with_inputs("score", "accept, flag or reject each input")
    monitor = with_inputs("monitor", "the same in time order, with drift alarms")
    for command in (score, monitor):
        command.add_argument(
            "-o", "--output", type=Path, metavar="FILE", help=".csv or .parquet; default: CSV on stdout"
        )
    monitor.add_argument("--state", type=Path, metavar="FILE", help="go on from this stream state, and keep it current")

    calibrate = with_inputs("calibrate", "copy a bundle, with thresholds from a site's own clean inputs")
    calibrate.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the new bundle")
    for verdict in ("flag", "reject"):
        calibrate.add_argument(f"--{verdict}-rate", type=float, metavar="SHARE", help="default: as in the bundle")
    calibrate.add_argument(
        "--max-error",
        type=float,
        metavar="SHARE",
        help="of the accepted answers, in place of --flag-rate; needs labels",
    )
    calibrate.add_argument("--coverage", type=float, metavar="SHARE", help="of the prediction sets; needs labels")

    review = commands.add_parser("review", help="one HTML page on stored verdicts: what happened, and when")
    review.add_argument("bundle", type=Path, metavar="BUNDLE", help="the bundle that gave the verdicts")
    review.add_argument("verdicts", type=Path, nargs="+", metavar="VERDICTS", help=".csv or .parquet, in time order")
    review.add_argument("-o", "--output", type=Path, default=Path("review.html"), metavar="FILE")
    review.add_argument("--labels", type=Path, metavar="FILE", help="a table with the columns id and label")
    review.add_argument("--inputs", type=Path, metavar="PATH", help="what was scored, to show the doubtful inputs")
    review.add_argument("--training", type=Path, metavar="PATH", help="the training data, to show the nearest examples")
    review.add_argument("--group", action="append", default=[], metavar="COLUMN", help="a further column to group by")
    review.add_argument("--overwrite", action="store_true", help="replace the output if it exists")

    export = with_bundle("export", "write the model and its monitor as one ONNX file")
    export.add_argument("-o", "--output", type=Path, default=Path("monitor.onnx"), metavar="FILE")
    export.add_argument("--overwrite", action="store_true", help="replace the output if it exists")

    serve = with_bundle("serve", "answer POST /assess over HTTP")
    serve.add_argument("--host", default="127.0.0.1", help="default: loopback; any other needs a token")
    serve.add_argument("--port", type=int, default=8000)
    serve.add_argument("--token", help="default: $MISGIVING_TOKEN, which keeps it out of the list of processes")
    serve.add_argument("--streams", type=Path, metavar="DIR", help="keep named streams here, across restarts")
    serve.add_argument("--log", type=Path, metavar="FILE", help="add every result to this .csv file, for review")
    serve.add_argument(
        "--keep-inputs", type=Path, metavar="DIR", help="store every input here; by default none is kept"
    )
    serve.add_argument("--max-megabytes", type=float, metavar="N", help="of a request; default: 32")
    serve.add_argument("--max-inputs", type=int, metavar="N", help="of a request; default: 1024")
    serve.add_argument("--max-queue", type=int, metavar="N", help="requests under way; default: 128")
    return parser


def main(argv: list[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows could otherwise hold only Western names
    try:
        if argv[:1] == ["train"]:
            import_quickly("misgiving.cli.train").train(argv[1:])
        else:
            arguments = _parser().parse_args(argv)
            module = "score" if arguments.command == "monitor" else arguments.command
            import_quickly(f"misgiving.cli.{module}").run(arguments)
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (MisgivingError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def program(argv: list[str] | None = None) -> None:
    """`main`, for a process that does nothing afterwards."""
    with without_teardown():
        main(argv)
