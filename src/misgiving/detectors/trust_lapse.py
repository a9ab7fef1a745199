"""The latent-space score of TRUST-LAPSE (Bhaskhar, Rubin and Lee-Messer, 2022)."""

from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.features.outputs import Outputs


class TrustLapse(Detector):
    """distance × (1 − cosine). Its by-products are the two factors, and the literal product distance × cosine."""

    name = "trust_lapse"

    def _fit(self, reference: Reference) -> None:
        self.space = reference.latent_space()

    def _score(self, outputs: Outputs) -> dict[str, Tensor]:
        distance, dissimilarity = self.space.factors(outputs.embedding)
        return {
            self.name: distance * dissimilarity,
            "trust_lapse_literal": distance * (1 - dissimilarity),
            "latent_distance": distance,
            "latent_similarity": dissimilarity,
        }
