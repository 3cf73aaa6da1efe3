"""The one error that users are meant to read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

SettingValue = str | bool | None
Spelling = Callable[[str, SettingValue], str]


def _as_python(name: str, value: SettingValue) -> str:
    return name if value is None else f"{name}={value!r}"


_spelling: ContextVar[Spelling] = ContextVar("spelling", default=_as_python)


class InputError(ValueError):
    """Raised when a file, array or setting cannot be used. Commands print only its message, and exit with status 1."""


class WouldOverwrite(InputError):
    """A result would replace a file that may be worth keeping."""

    def __str__(self) -> str:
        return f"{self.args[0]}. Move it away, write somewhere else, or replace it with {setting('overwrite', True)}."


def setting(name: str, value: SettingValue = None) -> str:
    """For a message: a setting as the reader would write it, which in a command is a flag.

    `name` is Python's: a keyword such as `near`, or a field such as `config.data.near`.
    """
    return _spelling.get()(name, value)


@contextmanager
def settings_spelt(spelling: Spelling) -> Iterator[None]:
    """Messages are gathered, printed and sent between hosts as text, so they are spelt when they are made."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)


def refuse(problems: Sequence[str]) -> None:
    """Raises one error that names every problem, if there is any."""
    if problems:
        lines = problems if len(problems) == 1 else [f"{len(problems)} problems:", *problems]
        raise InputError("\n  ".join(lines))
