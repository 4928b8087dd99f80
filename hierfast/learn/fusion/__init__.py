"""Several sources of data joined, before learning or after it."""
