"""A user's own network: judged as it is, trained, or converted."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from misgiving.data.batches import OrderedBatches
from misgiving.data.examples import Examples
from misgiving.data.labels import class_numbers, find_classes
from misgiving.data.pixels import USUAL_NORMALISATIONS
from misgiving.data.splits import Splits
from misgiving.errors import ConfigError, DataError
from misgiving.experiment import training
from misgiving.experiment.checkpoints import History, Log
from misgiving.experiment.origins.built_in import Origin
from misgiving.experiment.provenance import users_code
from misgiving.experiment.settings import Config
from misgiving.features.extractor import call
from misgiving.inputs import Images, InputKind, Text
from misgiving.inputs.images import OwnImages
from misgiving.models import Method
from misgiving.monitor.classes import declared_by
from misgiving.monitor.data_checks import refuse_misnumbered
from misgiving.networks.own import OwnSpec, find_function, import_network
from misgiving.utils.console import listing
from misgiving.utils.tensors import fingerprint

_TRIED = 200
_STANDARD_ERRORS = 3


class Own(Origin):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        if not config["net"]["source"]:
            raise ConfigError("net=own needs net.source=package.module:function, which returns your network.")
        self.source, self.untrained = config["net"]["source"], config["recipe"]["name"] == "none"
        torch.manual_seed(config["seed"])
        self.network, self.preprocessing = import_network(self.source)
        self.spec = OwnSpec(untrained=self.untrained)

    def identity(self) -> list[str]:
        weights = [fingerprint(self.network.state_dict())] if self.untrained else []
        return [*super().identity(), users_code(find_function(self.source).__module__, {}), *weights]

    def load_splits(self) -> Splits:
        splits = training.load_splits(self.config, self._as_the_network_takes)
        splits = replace(splits, classes=self._classes_in_its_order(splits.classes))
        self._check_answers(splits)
        return splits

    def _as_the_network_takes(self, kind: InputKind) -> InputKind:
        if isinstance(self.preprocessing, InputKind):
            return self.preprocessing
        if isinstance(kind, Text):
            self.spec = replace(self.spec, takes_texts=True, has_tokenizer=self.preprocessing is not None)
        elif self.preprocessing is not None:
            if not isinstance(kind, Images):
                raise ConfigError(f"For {kind.name}, the preprocessing is misgiving.Waveforms(...), or none.")
            kind = OwnImages.of(kind, self.preprocessing)
            self.spec = replace(self.spec, normalisation=kind.normalisation)
        return kind

    def _classes_in_its_order(self, classes: list[str]) -> list[str]:
        declared = self.config["net"]["classes"] or declared_by(self.network)
        if declared is None:
            return classes
        found = find_classes([str(name) for name in declared], classes)
        if sorted(map(str, found)) == sorted(classes):
            return [str(name) for name in found]
        if all(map(str.isdecimal, classes)) and len(classes) == len(declared):  # the data has only numbers
            return classes
        raise ConfigError(
            f"The network's classes are {listing([str(name) for name in declared], 12)}, but the data's are "
            f"{listing(classes, 12)}. If only the spelling differs, list the data's names in the order of the "
            "network's outputs as net.classes."
        )

    def _check_answers(self, splits: Splits) -> None:
        sample = splits.val.sample(_TRIED if self.untrained else 2)
        logits = self._logits(self.spec, sample, splits.classes)
        if logits.dim() != 2 or logits.shape[1] != len(splits.classes):
            raise ConfigError(
                f"{self.source} returns {' × '.join(map(str, logits.shape[1:])) or 1} class scores for each input, but "
                f"the data has {len(splits.classes)} classes: {listing(splits.classes, 12)}."
            )
        if not self.untrained:
            return
        labels = torch.from_numpy(class_numbers(sample.labels, splits.classes))
        try:
            refuse_misnumbered(labels, logits.argmax(1), splits.classes, "data")
        except DataError as error:
            cause = str(error).partition(" Number them")[0]
            raise DataError(f"{cause} List the classes in the order of its outputs as net.classes=[...].") from error
        if isinstance(splits.kind, Images) and self.preprocessing is None:
            self._refuse_missing_normalisation(sample, splits.classes, labels, logits.argmax(1) == labels)

    def _refuse_missing_normalisation(
        self, sample: Examples, classes: list[str], labels: Tensor, right: Tensor
    ) -> None:
        for title, normalisation in USUAL_NORMALISATIONS.items():
            if len(normalisation.mean) > sample.shape[0]:
                continue
            other = self._logits(replace(self.spec, normalisation=normalisation), sample, classes).argmax(1) == labels
            wins, losses = int((other & ~right).sum()), int((right & ~other).sum())
            if wins - losses > _STANDARD_ERRORS * (wins + losses) ** 0.5:
                raise ConfigError(
                    f"{self.source} returns no preprocessing, so the network gets pixels in [0, 1]. It is right on "
                    f"{right.float().mean():.0%} of them, and on {other.float().mean():.0%} when they are {title}. "
                    "Return (network, transform), with the transform that you test it with."
                )

    @torch.no_grad()
    def _logits(self, spec: OwnSpec, sample: Examples, classes: list[str]) -> Tensor:
        network = spec.wrap(self.network, self.preprocessing).cpu().float()
        return torch.cat([call(network, x, unpack=False) for x, _, _ in OrderedBatches(sample, classes)])

    def build(self, splits: Splits) -> Method:
        def make() -> nn.Module:
            """Each member of an ensemble calls the function again."""
            return self.spec.wrap(import_network(self.source)[0], self.preprocessing).cpu().float()

        return training.build_module(self.config, splits, make, own=self.spec)

    def train(self, module: Method, splits: Splits, log: Log) -> History:
        if self.untrained:
            training.fit_posterior(self.config, module, splits)
            return []
        return training.train(self.config | {"own_code": self.identity()}, module, splits, log)
