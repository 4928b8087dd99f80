"""One classifier for each term."""
