"""Scoring the evaluation sets, and metrics that read only the score table."""
