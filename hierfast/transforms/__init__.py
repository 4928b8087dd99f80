"""`reconcile` and the other functions from scores in memory to scores in memory."""
