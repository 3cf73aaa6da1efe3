"""Which files make a dataset and belong together, from names alone."""
