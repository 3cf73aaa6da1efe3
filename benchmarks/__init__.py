"""Measurements of speed. `run.py` is the command."""
