"""Predictive clustering trees: growing them, their arrays, and their rules in words."""
