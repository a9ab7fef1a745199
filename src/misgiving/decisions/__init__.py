"""From scores to verdicts and alarms. Imports NumPy, and no torch."""
