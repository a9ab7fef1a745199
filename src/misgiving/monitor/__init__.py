"""Verdicts, reasons and drift alarms for any trained classifier."""

from misgiving.monitor.assessment import Assessment
from misgiving.monitor.monitor import Monitor, load
from misgiving.monitor.stream import Stream

__all__ = ["Assessment", "Monitor", "Stream", "load"]
