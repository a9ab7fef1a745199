"""The steps of a job that depend on its network, as they are for a built-in one."""

from dataclasses import asdict
from pathlib import Path

from torch import Tensor, nn

from misgiving.data.splits import Splits
from misgiving.detectors import Detector
from misgiving.errors import ConfigError
from misgiving.experiment import training
from misgiving.experiment.checkpoints import History, Log
from misgiving.experiment.provenance import code_version, digest, plugged_in_code
from misgiving.experiment.settings import Config
from misgiving.features.extractor import Extractor
from misgiving.features.finding_features import layer_names, modules_of
from misgiving.features.finding_logits import Example, find_logits
from misgiving.features.inspection import inspect_model
from misgiving.features.kept import KeptRows
from misgiving.models import Method
from misgiving.monitor import bundle
from misgiving.monitor.witness import Witness
from misgiving.networks.pretrained import DEFAULT_SOURCES
from misgiving.nn.replica import replicate
from misgiving.utils.tensors import fingerprint

FEATURE_CODE = ("networks/backbone.py", "features/maps.py", "data/pixels.py")
_INSPECTED = 8
_POOR_ACCURACY = 0.9


def _witness_of(config: Config) -> Witness | None:
    source, kind = config["witness"], config["data"]["kind"]
    return Witness.of(DEFAULT_SOURCES.get(kind, "") if source is True else source, kind) if source else None


class Origin:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._kept: dict[Path, KeptRows] = {}
        self.witness = _witness_of(config)

    def identity(self) -> list[str]:
        """Digests of all that decides the model besides its settings, its seed and the data."""
        return plugged_in_code(self.config["model"])

    def load_splits(self) -> Splits:
        return training.load_splits(self.config)

    def build(self, splits: Splits) -> Method:
        return training.build_module(self.config, splits)

    def check_layers(self, module: Method) -> None:
        """A slip in monitor.layers must not cost a training run."""
        modules_of(self._whole(module.classifier), layer_names(self.config["monitor"]["layers"]))

    def _whole(self, trained: nn.Module) -> nn.Module:
        return trained

    def load_weights(self, module: Method, folder: Path) -> None:
        """Those of an earlier run."""
        try:
            module.classifier.load_state_dict(self._trained_part(bundle.read(folder).weights or {}))
        except RuntimeError as error:
            raise ConfigError(f"The weights in {folder} belong to another network or kind of model.") from error

    def _trained_part(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return weights

    def train(self, module: Method, splits: Splits, log: Log) -> History:
        return training.train(self.config, module, splits, log)

    def complete(self, module: Method) -> None:
        """Gives the trained `module` any part that it was trained without."""

    def extractor(self, module: Method, splits: Splits) -> tuple[Extractor, list[str]]:
        """With what its user should know."""
        model, examples = replicate(module.classifier), [Example(splits.train.sample(_INSPECTED).for_network(), None)]
        logits = find_logits(model, examples, unpack=False)
        model_map, notes = inspect_model(model, logits, examples, self.config["monitor"]["layers"], may_be_padded=False)
        return Extractor(model, model_map, self._keeping_witness(splits)), notes

    def _keeping_witness(self, splits: Splits) -> Witness | None:
        if self.witness is not None:
            key = [asdict(self.witness.spec), fingerprint(self.witness.state_dict()), splits.kind.shape]
            self.witness.kept = self._rows("witness", [*key, code_version(*FEATURE_CODE, "monitor/witness.py")])
        return self.witness

    def _rows(self, title: str, key: list[object]) -> KeptRows:
        folder = Path(self.config["store"]) / f"{title}-{digest(key)}"
        if folder not in self._kept:
            self._kept[folder] = KeptRows(folder)
        return self._kept[folder]

    def kept_scores(self, detector: Detector, module: Method, splits: Splits) -> KeptRows | None:
        """Those of a detector that runs the model, where the model is costly or the run will be repeated."""
        if not detector.runs_the_model or not (self.config["net"]["costly"] or self.config["benchmark"]["row"]):
            return None
        settings, file = self.config["detector"][detector.name], type(detector).__module__.rpartition(".")[2]
        code = [code_version(f"detectors/{file}.py"), *plugged_in_code(settings), *self.identity()]
        model = [fingerprint(module.classifier.state_dict()), self.config["model"], splits.kind.shape]
        return self._rows("scores", [detector.name, settings, code, model, self.config["monitor"]["references"]])

    def save_kept(self) -> None:
        """Writes out what was computed for later jobs."""
        for kept in self._kept.values():
            kept.save()

    def advice(self, validation_accuracy: float) -> list[str]:
        data = self.config["data"]
        if data["name"] != "custom" or data["kind"] not in DEFAULT_SOURCES or validation_accuracy >= _POOR_ACCURACY:
            return []
        return [
            f"Trained from scratch, the network is right on under {_POOR_ACCURACY:.0%} of the validation inputs. "
            "On photos and text, adding net=pretrained usually does far better. It downloads about 90 MB."
        ]
