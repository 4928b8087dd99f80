"""From file to file, a batch of proteins at a time."""
