"""Generated scenes, simulated depth, remixes and degradations."""
