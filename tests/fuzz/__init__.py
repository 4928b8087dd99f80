"""Fuzzing of the readers. Run it with ``scripts/sturdy.sh fuzz``."""
