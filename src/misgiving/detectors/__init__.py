"""The baselines that experiments compare, one a file."""

from misgiving.detectors.base import Detector, Reference
from misgiving.detectors.class_mean import ClassMean
from misgiving.detectors.dropout import Dropout
from misgiving.detectors.energy import Energy
from misgiving.detectors.entropy import Entropy
from misgiving.detectors.kl_uniform import KLUniform
from misgiving.detectors.knn import KNN
from misgiving.detectors.mahalanobis import Mahalanobis
from misgiving.detectors.msp import MSP
from misgiving.detectors.mutual_information import MutualInformation
from misgiving.detectors.odds_variance import OddsVariance
from misgiving.detectors.odin import ODIN
from misgiving.detectors.pytorch_ood import PytorchOOD
from misgiving.detectors.relative_mahalanobis import RelativeMahalanobis
from misgiving.detectors.signal_energy import SignalEnergy
from misgiving.detectors.standard_margin import StandardMargin
from misgiving.detectors.temperature import Temperature
from misgiving.detectors.trust_lapse import TrustLapse
from misgiving.detectors.variance import Variance
from misgiving.detectors.vim import ViM

__all__ = [
    "KNN",
    "MSP",
    "ODIN",
    "ClassMean",
    "Detector",
    "Dropout",
    "Energy",
    "Entropy",
    "KLUniform",
    "Mahalanobis",
    "MutualInformation",
    "OddsVariance",
    "PytorchOOD",
    "Reference",
    "RelativeMahalanobis",
    "SignalEnergy",
    "StandardMargin",
    "Temperature",
    "TrustLapse",
    "Variance",
    "ViM",
]
