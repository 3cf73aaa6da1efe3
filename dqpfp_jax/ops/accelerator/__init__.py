"""Forms of the operations that an accelerator runs in few kernels."""
