"""Spreads batches of proteins over threads or a Dask cluster. Dask only schedules."""
