"""Plans a job's stages against the store and runs them. Nothing else uses Dask's scheduler."""
