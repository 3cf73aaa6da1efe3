"""The largest picture that is read. A decoder checks a file's header, so that a refusal costs no time or memory."""

from dqpfp_jax.errors import InputError

MAX_PIXELS = 128_000_000


def refuse_huge(label: str, height: int, width: int, *, limit: int = MAX_PIXELS) -> None:
    if height * width > limit:
        raise InputError(f"{label} is {width} x {height}, over the limit of {limit // 10**6} megapixels. Shrink it.")
