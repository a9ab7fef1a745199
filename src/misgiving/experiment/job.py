"""One job: read the data, train or reuse a model, evaluate it, report."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from misgiving.console import say
from misgiving.evaluation.callbacks import EvaluationBatches, Measuring, Scoring
from misgiving.experiment import earlier
from misgiving.experiment.checks import check_settings
from misgiving.experiment.planning import make_plan
from misgiving.experiment.store import code_version, digest
from misgiving.experiment.tracking import log_results, tracked
from misgiving.experiment.training import Config, build_module, load_splits, make_trainer, train
from misgiving.probe import Probe
from misgiving.report.console import print_summary
from misgiving.report.html import write_report
from misgiving.report.study import Study
from misgiving.runs import BUNDLE, REPORT, Run
from misgiving.tensors import fingerprint

_PACKAGES = ("misgiving", "torch", "torchvision", "pytorch-lightning", "hydra-core", "numpy", "scipy", "wandb")


def run_job(config: Config, folder: Path, overrides: list[str], sweep: str | None) -> None:
    source = Run(Path(config["evaluate"])) if config["evaluate"] else None
    if source:
        config = earlier.inherit(config, source, overrides)
    check_settings(config)
    splits = load_splits(config)
    module = build_module(config, splits)
    if source:
        earlier.check_same_data(source, splits)
    if start := config["evaluate"] or config["warm_start"]:
        earlier.load_weights(module, Path(start))
    Probe(module.classifier, config["monitor"]["layers"])  # a wrong layer name must not cost a training run
    plan = make_plan(config, splits, overrides)
    data = [examples.fingerprint for examples in (splits.train, *(source.examples for source in plan.sets))]
    key = digest([config, data, fingerprint(module.classifier.state_dict()), code_version()])
    if Run(folder).is_finished(key):
        say(f"{folder} already holds this job's results.")
    else:
        facts: dict[str, Any] = {
            "key": key,
            "config": config,
            "overrides": list(dict.fromkeys([*earlier.training_overrides(source), *overrides])),
            "versions": {name: version(name) for name in _PACKAGES},
            "classes": splits.classes,
            "train": {
                "origin": splits.train.origin,
                "fingerprint": splits.train.fingerprint,
                "count": len(splits.train),
            },
            "notes": plan.notes,
        }
        with tracked(folder, config, folder.resolve().name, sweep) as logger:
            facts["wandb_id"] = logger and logger.experiment.id
            facts["history"] = source.facts["history"] if source else train(config, module, splits, logger)
            if aside := Run(folder).set_aside():
                say(f"Earlier results were moved to {aside}")
            callbacks = [
                Scoring(folder, facts, splits, plan.sets, plan.detectors, plan.rates),
                Measuring(folder, facts),
            ]
            trainer = make_trainer(
                config, callbacks, inference_mode=False, enable_checkpointing=False, limit_test_batches=None
            )
            trainer.test(module, EvaluationBatches(plan.sets, splits.classes), verbose=False)
            say("Writing the report")
            write_report(Study([Run(folder)]), folder)
            if logger:
                log_results(logger, Run(folder))
    print_summary(Study([Run(folder)]))
    print(f"\nBundle: {folder / BUNDLE}\nReport: {folder / REPORT}", flush=True)
