"""One multiclass model for each parent or level."""
