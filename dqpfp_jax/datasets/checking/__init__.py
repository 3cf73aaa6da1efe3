"""What `dqpfp check` tells of a dataset."""
