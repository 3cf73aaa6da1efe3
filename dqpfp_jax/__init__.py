"""RGB-D salient object detection in JAX and Flax."""
