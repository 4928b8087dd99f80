"""Reads the files that users bring, and writes the ones that they take away."""
