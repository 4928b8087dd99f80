"""`AutoEnsemble`, its stacker, and the members that no other package holds."""
