"""One job: read the data, train or reuse a model, evaluate it, report."""

from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from misgiving.errors import DataError
from misgiving.experiment import processes, source_run
from misgiving.experiment.evaluation import Evaluation, EvaluationBatches
from misgiving.experiment.locks import owning
from misgiving.experiment.origins import origin_of
from misgiving.experiment.planning import make_plan
from misgiving.experiment.provenance import code_version, digest, plugged_in_code
from misgiving.experiment.settings import Config
from misgiving.experiment.tracking import tracked
from misgiving.experiment.training import make_trainer
from misgiving.inputs import kind_to_json
from misgiving.models import Method
from misgiving.report.console import print_summary
from misgiving.report.html import write_report
from misgiving.report.study import Study
from misgiving.runs import FIGURES, REPORT, TABLES, Run
from misgiving.runs.record import DataRecord, JobRecord
from misgiving.utils.console import say
from misgiving.utils.files import remove_partial
from misgiving.utils.tensors import fingerprint

_PACKAGES = ("misgiving", "torch", "torchvision", "pytorch-lightning", "hydra-core", "numpy", "scipy", "wandb")


def run_job(config: Config, own_folder: Path, overrides: list[str], sweep: str | None) -> None:
    if (folder := processes.from_first(lambda: own_folder)) != own_folder:
        with suppress(OSError):
            own_folder.rmdir()  # under torchrun or srun, Hydra has made one for each process
    source = Run(Path(config["evaluate"])) if config["evaluate"] else None
    origin = origin_of(config)
    splits = origin.load_splits()
    say("\n  ".join([splits.account.description, *splits.account.lines]))
    module = origin.build(splits)
    if source and not source_run.has_same_data(source, splits):
        raise DataError(f"The training data is no longer that of {source.folder}, so its test split cannot be trusted.")
    if start := config["evaluate"] or config["warm_start"]:
        origin.load_weights(module, Path(start))
    origin.check_layers(module)
    plan = make_plan(config, splits, overrides)
    if config["warm_start"] and not source_run.has_same_data(Run(Path(config["warm_start"])), splits):
        plan.notes.append(
            "The warm start was trained on other data or another split, which may hold these test inputs."
        )
    data = [examples.fingerprint for examples in (splits.train, *(source.examples for source in plan.sets))]
    shown = [source.examples for source in plan.sets if source.perturb is None]  # their ids and columns are results too
    data += [
        digest([x.ids.tolist(), {name: column.astype(str).tolist() for name, column in x.columns.items()}])
        for x in shown
    ]
    code = plugged_in_code(*config.get("shift", {}).values(), *config.get("detector", {}).values())
    provenance = digest([code_version(), origin.identity()])
    job = JobRecord(
        key=digest([config, data, fingerprint(module.state_dict()), provenance, code]),
        provenance=provenance,
        config=config,
        overrides=list(dict.fromkeys([*source_run.training_overrides(source), *overrides])),
        versions={name: version(name) for name in _PACKAGES},
        classes=splits.classes,
        inputs=kind_to_json(splits.kind),
        description=splits.account.description,
        account=splits.account.lines,
        class_counts=splits.account.class_counts,
        train=DataRecord(**splits.train.record()),
        notes=plan.notes,
    )
    study = Study([Run(folder)])  # read only once the results are there
    with owning(folder):
        if processes.from_first(lambda: Run(folder).is_finished(job.key)):
            say(f"{folder} already holds this job's results.")
            _report(study, folder)
        else:
            with tracked(folder, config, sweep) as tracker:
                history = source.record.history if source else origin.train(module, splits, tracker.log)
                origin.complete(module)
                job = job.model_copy(update={"wandb_id": tracker.id, "history": history})
                _evaluate(Evaluation(folder, job, splits, plan, origin), module)
                _report(study, folder)
                tracker.log_results(Run(folder))
    if processes.is_first() and not config["scores_only"]:
        print_summary(study, folder, briefly=sweep is not None)


def _evaluate(evaluation: Evaluation, module: Method) -> None:
    if aside := processes.from_first(Run(evaluation.folder).set_aside):
        say(f"Earlier results were moved to {aside}")
    fixed = {"inference_mode": False, "enable_checkpointing": False, "limit_test_batches": None}
    batches = EvaluationBatches(evaluation.plan.sets, evaluation.splits.classes, processes.share())
    make_trainer(evaluation.job.config, [evaluation], **fixed).test(module, batches, verbose=False)


def _report(study: Study, folder: Path) -> None:
    if processes.is_first() and not (folder / REPORT).exists() and not Run(folder).config["scores_only"]:
        say("Writing the report")
        remove_partial(folder / FIGURES)
        remove_partial(folder / TABLES)
        write_report(study, folder)
