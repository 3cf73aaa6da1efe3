"""Runs a Python function as a vectorised CPU kernel inside `jit`. Nothing here knows about networks."""
