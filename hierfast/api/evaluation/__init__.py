"""Judging predictions: the metrics, the comparison of methods, scorers and baselines."""
