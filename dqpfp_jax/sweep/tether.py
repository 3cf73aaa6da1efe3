"""A script that becomes a command, which gets SIGTERM once the sweep has gone, however that ended.

Its arguments are the reading end of a pipe from the sweep, the cores to keep to, and the command.
"""

import os
import signal
import sys


def main(pipe: str, cores: str, *command: str) -> None:
    job = os.getpid()
    if os.fork() == 0:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.read(int(pipe), 1)  # Nothing is ever written, so this returns when the other end closes.
        if os.getppid() == job:
            os.kill(job, signal.SIGTERM)
        os._exit(0)
    os.close(int(pipe))
    if cores:
        os.sched_setaffinity(0, map(int, cores.split(",")))
    os.execv(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
