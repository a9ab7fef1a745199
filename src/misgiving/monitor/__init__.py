"""Verdicts, reasons and drift alarms for any trained classifier."""

from misgiving.decisions.assessment import Assessment
from misgiving.decisions.stream import Stream
from misgiving.monitor.monitor import Monitor, load
from misgiving.monitor.scorer import Scorer

__all__ = ["Assessment", "Monitor", "Scorer", "Stream", "load"]
