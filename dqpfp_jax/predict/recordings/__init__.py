"""Frames in order: steady maps, and videos of them."""
