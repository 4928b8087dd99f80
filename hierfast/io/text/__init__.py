"""What the readers of text tables share."""
