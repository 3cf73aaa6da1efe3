"""From weights and folders of maps to tables, figures and a page. Only `runs` and `study` load JAX."""
