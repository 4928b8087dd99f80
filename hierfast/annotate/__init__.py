"""Trains a model on annotated proteins, and predicts the terms of new ones."""
