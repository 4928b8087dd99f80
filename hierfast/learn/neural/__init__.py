"""Neural networks with an output for each term."""
