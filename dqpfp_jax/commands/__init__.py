"""One module for each `dqpfp` command: its flags, and the call that they lead to."""
