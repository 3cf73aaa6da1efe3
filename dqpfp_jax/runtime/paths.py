"""From what a user types to a path. A shell leaves the `~` in `--out=~/maps` alone, so it is expanded here."""

import importlib.util
import os
from pathlib import Path

from etils import epath

from dqpfp_jax.errors import InputError

UserPath = str | os.PathLike
BUCKET_LIBRARIES = {"gs": "gcsfs", "s3": "s3fs", "az": "adlfs"}
SHIPPED_WEIGHTS = ("starter", "large")


def is_in_bucket(path: UserPath) -> bool:
    return "://" in os.fspath(path)


def user_path(path: UserPath) -> epath.Path:
    """A path on a disk or in a bucket."""
    text = os.fspath(path)
    if not text:
        raise InputError("a path is empty. Name a file or a folder, or . for the current one.")
    if not is_in_bucket(text):
        return epath.Path(os.path.expanduser(text))  # noqa: PTH111, since pathlib raises for a file named ~x
    scheme = text.partition("://")[0]
    if scheme not in BUCKET_LIBRARIES:
        raise InputError(f"{text} is neither on a disk nor in a bucket (gs://, s3:// or az://). Download it first.")
    if importlib.util.find_spec(library := BUCKET_LIBRARIES[scheme]) is None:
        raise InputError(f"{text} is in a bucket, which needs a further package: pip install {library}")
    return epath.Path(text)


def local_path(path: UserPath) -> Path:
    """`user_path`, for what has to be on a disk."""
    if is_in_bucket(path):
        raise InputError(f"{os.fspath(path)} must be on a disk. Only work directories and weights may be in a bucket.")
    return Path(user_path(path))


def require_file(path: Path) -> None:
    """A pipe or a device would be read for ever."""
    if not path.is_file():
        raise InputError(f"{path} is not a regular file" if path.exists() else f"{path} does not exist")


def shipped_weights(path: UserPath) -> Path | None:
    """The file in the package that such a name stands for, unless something here has that name."""
    is_name = path in SHIPPED_WEIGHTS and not Path(path).exists()
    return Path(__file__).parents[1] / "weights" / f"{path}.safetensors" if is_name else None


def cache_folder() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return local_path(os.environ.get("DQPFP_CACHE") or user_cache / "dqpfp")
