"""Plumbing that knows nothing of classifiers."""
