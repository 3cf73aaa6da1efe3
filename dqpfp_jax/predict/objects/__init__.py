"""The separate objects in a map, with their measures and their points."""
