"""Batches of proteins: in memory, on threads or on a Dask cluster. Dask only schedules."""
