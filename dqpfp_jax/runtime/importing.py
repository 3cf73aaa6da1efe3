"""Users' own code: finding what they name, naming it in records, and telling them briefly where it failed."""

import contextlib
import importlib
import operator
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dqpfp_jax.errors import InputError
from dqpfp_jax.runtime.paths import local_path

_LIBRARIES = ("<", str(Path(__file__).parents[1]), *(sysconfig.get_path(name) for name in ("stdlib", "purelib")))


def import_object(spec: str) -> Any:
    """Takes `module:Name` or `folder/file.py:Name`. Give it only what a user typed, and never what a file says."""
    module, _, name = spec.rpartition(":")
    if not (module and name):
        raise InputError(f"{spec!r} is not of the form module:Name, such as my_module:MyNet")
    file = local_path(module).absolute() if module.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"{module} does not exist")
    folder, module = (file.parent, file.stem) if file else (Path.cwd(), module)
    if str(folder) not in sys.path:  # An installed command does not look in the current folder, as `python` does.
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    with brief_errors(f"cannot import {spec}"):
        imported = importlib.import_module(module)
        if file and not file.samefile(imported.__file__ or folder):
            raise InputError(f"another module is called {module} too. Rename {file}.")
        return operator.attrgetter(name)(imported)


def name_of(defined: Any) -> str:
    """`module:Name` for a class or a function."""
    named = defined if hasattr(defined, "__qualname__") else getattr(defined, "func", type(defined))
    return f"{named.__module__}:{named.__name__}"


@contextlib.contextmanager
def brief_errors(problem: str) -> Iterator[None]:
    """Around a user's code. Its own last line says more than pages of our and JAX's frames, which stay in the cause."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        own = [
            frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_LIBRARIES)
        ]
        place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        first_line = str(error).strip().partition("\n")[0][:300]
        raise InputError(f"{problem}{place}: {type(error).__name__}: {first_line}") from error
