"""Metrics, evaluators and reports behind `emospace evaluate` and the figures in the docs."""
