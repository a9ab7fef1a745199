"""Where a job's network comes from: it is built in, pretrained, or the user's own."""

from misgiving.experiment.origins.built_in import Origin
from misgiving.experiment.origins.own import Own
from misgiving.experiment.origins.pretrained import Pretrained
from misgiving.experiment.settings import Config

__all__ = ["Origin", "origin_of"]


def origin_of(config: Config) -> Origin:
    """It loads the network, so that a wrong name is refused before any data is read."""
    origins: dict[str, type[Origin]] = {"pretrained": Pretrained, "own": Own}
    return origins.get(config["net"]["name"], Origin)(config)
