"""Train a model on annotated proteins, and predict the terms of new ones."""
