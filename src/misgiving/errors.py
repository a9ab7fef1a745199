"""Errors that a user can act on. The commands print these without a traceback."""

from collections.abc import Sequence


class MisgivingError(Exception):
    """Base of all errors that name their cause."""


class ConfigError(MisgivingError, ValueError):
    """A setting or an argument is wrong."""


class DataError(MisgivingError, ValueError):
    """Data is damaged, ambiguous or unfit for the job."""


class NoLabelsError(DataError):
    """None of the `inputs` of a set has a label."""

    def __init__(self, message: str, inputs: Sequence[tuple[str, str]] = ()) -> None:
        super().__init__(message)
        self.inputs = inputs


class MissingDataError(DataError):
    """Data is not on this machine and could not be fetched."""


class TrainingError(MisgivingError):
    """Training cannot go on."""


class ModelError(MisgivingError, ValueError):
    """A model cannot be monitored as it is, or is no longer the one that the monitor was fitted to."""


class ConversionError(MisgivingError):
    """A network holds an operation that has no rule for Gaussian moments."""


class NotFittedError(MisgivingError):
    """A detector was asked to score before it was fitted."""


class NotApplicableError(MisgivingError):
    """A detector needs something that this model does not have."""


class WriteError(MisgivingError, OSError):
    """A result could not be written, as on a full disk."""


class BundleError(MisgivingError):
    """A bundle or a saved stream is damaged, too new, or belongs to another model."""


class ExportError(MisgivingError):
    """A monitor cannot be written as an ONNX file."""
