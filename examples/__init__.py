"""Networks as a user would bring them, written with the public names of dqpfp-jax alone."""
