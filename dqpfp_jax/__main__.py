"""`python -m dqpfp_jax`, the same as `dqpfp`."""

import sys

from dqpfp_jax.cli import main

if __name__ == "__main__":
    sys.exit(main())
