"""Files to arrays, and datasets, in NumPy."""
