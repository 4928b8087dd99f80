"""The public functions. They choose the driver for what the user gave."""
