"""What goes wrong in a run."""

import itertools
import pkgutil
import resource
import signal

from dqpfp_jax.training import loop


def signal_at(step, number, patch=setattr):
    """The process gets the signal while it takes that step."""
    scheduled_rate = loop.scheduled_rate

    def signalling(done, **schedule):
        if done + 1 == step:
            signal.raise_signal(number)
        return scheduled_rate(done, **schedule)

    patch(loop, "scheduled_rate", signalling)


def fill_disk(during, after=0):
    """Inside the named function, after that many calls, the system refuses to write a file beyond 1,000 bytes."""
    owner, _, name = during.rpartition(".")
    original, calls = pkgutil.resolve_name(during), itertools.count()

    def limited(*args, **keywords):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        if next(calls) >= after:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            return original(*args, **keywords)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    setattr(pkgutil.resolve_name(owner), name, limited)
