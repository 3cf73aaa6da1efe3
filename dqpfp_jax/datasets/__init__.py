"""Folders and TFDS copies of triples: decoded once, cached, and streamed in a seeded order."""
