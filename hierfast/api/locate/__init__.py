"""What ``hierfast locate`` runs: the examples, the predictors by name, and the saved model."""
