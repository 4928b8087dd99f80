"""Learning from a network of proteins."""
