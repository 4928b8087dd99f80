"""Estimators that learn consistent scores from features, in scikit-learn's interface."""
