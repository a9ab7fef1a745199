"""Metrics from score tables alone. Imports no torch."""
