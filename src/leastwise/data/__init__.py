"""Files, frames, arrays and Dask, as sources that run a pass over batches of named columns."""
