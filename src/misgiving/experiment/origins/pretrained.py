"""A head on a pretrained backbone, whose features are computed once and kept in the store."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from misgiving.data.batches import slices
from misgiving.data.cache import InputCache
from misgiving.data.examples import Examples
from misgiving.data.splits import Splits
from misgiving.errors import ConfigError
from misgiving.experiment import processes, training
from misgiving.experiment.checkpoints import History, Log
from misgiving.experiment.origins.built_in import FEATURE_CODE, Origin
from misgiving.experiment.provenance import code_version, digest
from misgiving.experiment.settings import Config
from misgiving.features.class_scores import ClassScores
from misgiving.features.extractor import Extractor
from misgiving.features.finding_features import with_features
from misgiving.features.kept import KeepingExtractor
from misgiving.features.model_map import HEAD, FeatureSource, ModelMap
from misgiving.inputs import Images, InputKind
from misgiving.models import Method, Plain
from misgiving.monitor import bundle
from misgiving.networks.backbone import Backbone
from misgiving.networks.head import on_backbone
from misgiving.networks.pretrained import load_backbone
from misgiving.nn.linearised import network_in
from misgiving.nn.standardising import Standardise
from misgiving.utils.console import progress, say
from misgiving.utils.tensors import fingerprint, within

_LARGEST_THUMBNAIL = 64  # smaller images are kept as they are, and enlarged only on their way into the backbone
_FEATURES_FOR_THE_SCALE = 5000
_FINE_TUNING_BATCH = 32


class Pretrained(Origin):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        start, net = config["evaluate"] or config["warm_start"], config["net"]
        self.backbone = (
            _backbone_in(Path(start)) if start else load_backbone(net["source"], config["data"]["kind"], net["size"])
        )
        self.backbone_id = self._identify()
        self._map: ModelMap | None = None

    def _identify(self) -> str:
        return digest([asdict(self.backbone.spec) | {"source": None}, fingerprint(self.backbone.state_dict())])

    def identity(self) -> list[str]:
        return [*super().identity(), self.backbone_id]

    def load_splits(self) -> Splits:
        return training.load_splits(self.config, self._as_the_backbone_takes)

    def _as_the_backbone_takes(self, kind: InputKind) -> InputKind:
        pixels = self.backbone.spec.pixels
        if not isinstance(kind, Images) or pixels is None:
            return kind
        if self.config["data"]["size"] is not None or max(kind.shape[1:]) <= _LARGEST_THUMBNAIL:
            return kind
        return replace(kind, shape=(kind.shape[0], pixels.side, pixels.side), framing=pixels.framing)

    def build(self, splits: Splits) -> Method:
        with torch.no_grad():
            width = self.backbone(splits.train.for_network(slice(1))).shape[1]
        return training.build_module(self.config, splits, net="head", shape=(width,))

    def _whole(self, trained: nn.Module) -> nn.Module:
        return on_backbone(self.backbone, trained)

    def _trained_part(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return within("head", weights)

    def train(self, module: Method, splits: Splits, log: Log) -> History:
        before = self._fine_tune(module, splits, log) if self.config["net"]["fine_tune"] else []
        return self._train_head(module, splits, log, before)

    def _train_head(self, module: Method, splits: Splits, log: Log, before: History) -> History:
        self.backbone.to(training.device_of(self.config))
        # The first process fills the store, and the others then find it full.
        if processes.is_one_of_several():
            processes.from_first(lambda: len(self._with_features(module, splits).train))
            self._kept.clear()
        features = self._with_features(module, splits)
        sample = features.train.sample(_FEATURES_FOR_THE_SCALE).read()

        def prepare(untrained: Method) -> None:
            for layer in untrained.classifier.modules():
                if isinstance(layer, Standardise):
                    layer.fit(sample)

        return training.train(self.config, module, features, log, before, prepare)

    def _fine_tune(self, module: Method, splits: Splits, log: Log) -> History:
        """Under a plain head that was trained first, since a random one would disturb the features."""
        net, trainer = self.config["net"], self.config["trainer"]
        torch.manual_seed(self.config["seed"])
        plain = Plain(module.blueprint, module.recipe, module.train_size)
        history = self._train_head(plain, splits, log, [])
        plain.classifier = on_backbone(self.backbone.requires_grad_(True), plain.classifier.train())
        plain.recipe = replace(
            plain.recipe, optimizer="adamw", learning_rate=net["fine_tune_rate"], batch_size=_FINE_TUNING_BATCH
        )
        limits = {"max_epochs": net["fine_tune_epochs"]}
        if processes.is_one_of_several():
            limits["strategy"] = "ddp_find_unused_parameters_true"
        history = training.fit(self.config | {"trainer": trainer | limits}, plain, splits, log, True, history)
        self.backbone.requires_grad_(False)
        self.backbone_id = self._identify()
        return history

    def _with_features(self, module: Method, splits: Splits) -> Splits:
        head = network_in(module.classifier.to(training.device_of(self.config)))  # it may have no posterior yet
        extractor = self._keeping(self._whole(head), splits)
        kind = InputKind(module.blueprint.shape)

        def features_of(examples: Examples, title: str) -> Examples:
            cache, batches = InputCache(kind.shape, torch.float32, len(examples)), slices(examples)
            for rows in progress(batches, f"Computing features of the {title} set", len(batches)):
                cache.add(extractor.columns(examples.for_network(rows))[HEAD])
            return replace(examples, kind=kind, cache=cache, rows=np.arange(len(examples)))

        say(f"Features of {self.backbone.spec.source} are kept in {extractor.kept.folder}")
        train, val = features_of(splits.train, "training"), features_of(splits.val, "validation")
        self.save_kept()
        return replace(splits, kind=kind, train=train, val=val)

    def complete(self, module: Method) -> None:
        module.classifier = self._whole(module.classifier)
        module.blueprint = replace(module.blueprint, backbone=self.backbone.spec)

    def extractor(self, module: Method, splits: Splits) -> tuple[Extractor, list[str]]:
        if self.config["monitor"]["layers"] is not None:
            return super().extractor(module, splits)
        return self._keeping(module.classifier, splits), []

    def _keeping(self, classifier: nn.Module, splits: Splits) -> KeepingExtractor:
        if self._map is None:
            self._map = ModelMap("", ClassScores(), ())
            if self.backbone.spec.pixels:
                self._map = with_features(classifier, self._map, splits.train.for_network(slice(3)), ["backbone"])
            self._map = replace(self._map, sources=(FeatureSource(HEAD, "head", "input"),))
        key = [splits.kind.shape, self._map.convolutions, code_version(*FEATURE_CODE)]
        return KeepingExtractor(
            classifier, self._map, self._rows("features", [self.backbone_id, *key]), self._keeping_witness(splits)
        )

    def advice(self, validation_accuracy: float) -> list[str]:
        return []


def _backbone_in(run: Path) -> Backbone:
    """It may have been fine-tuned, and its source may be gone."""
    manifest, _, weights = bundle.read(run)
    if manifest.blueprint is None or manifest.blueprint.backbone is None:
        raise ConfigError(f"The bundle in {run} holds no pretrained backbone.")
    backbone = manifest.blueprint.backbone.build()
    backbone.load_state_dict(within("backbone", weights or {}))
    return backbone
