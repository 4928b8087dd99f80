"""Runs over files, a batch of proteins at a time."""
