"""Generated scenes, objects in real rooms, simulated depth and sensors, remixes and degradations."""
