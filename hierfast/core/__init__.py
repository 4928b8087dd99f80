"""What every feature needs, written once."""
