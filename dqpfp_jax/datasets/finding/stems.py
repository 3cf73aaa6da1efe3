"""What a file's name says: its role, and the words and numbers that tell its frame from the others."""

import re
import unicodedata

ROLE_WORDS = {
    "pictures": {"rgb", "color", "colour", "colors", "colours", "image", "images", "img", "imgs"},
    "depth": {"depth", "depths", "depthmap", "depthmaps"},
    "masks": {"gt", "gts", "mask", "masks", "groundtruth", "groundtruths"},
}
_ANY_ROLE = set().union(*ROLE_WORDS.values())
# What recorders call a stream. Unlike `kitchen` or `left`, these say nothing about which scene or view it shows.
_STREAM_WORDS = _ANY_ROLE | {
    *("frame", "im", "pic", "picture", "photo", "bgr", "rgba", "cam", "camera", "c", "r", "d"),
    *("disp", "disparity", "dep", "dmap", "map", "label", "seg"),
    *("raw", "sync", "aligned", "registered", "filled", "rect", "to", "8bit", "16bit"),
}
_ROLE_SUFFIX = re.compile(r"[_-](rgb|colou?r|depth|gt|mask)$")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
_WORD = re.compile(r"(?:8|16)bit|[0-9]+(?:\.[0-9]+)?|[^0-9\s._-]+")

Words = tuple[str, ...]


def loose_stem(stem: str) -> str:
    """A stem without its letter case, its Unicode composition (macOS has its own), and a suffix such as `_depth`."""
    return _ROLE_SUFFIX.sub("", unicodedata.normalize("NFC", stem).casefold())


def words_of(name: str) -> Words:
    """`frame`, `007` and `color` for Frame007.color. A decimal fraction stays with its number."""
    spaced = _CAMEL_HUMP.sub(" ", unicodedata.normalize("NFC", name)).casefold()
    return tuple(_WORD.findall(re.sub(r"ground[\s_-]truth", "groundtruth", spaced)))


def role_among(words: Words) -> str | None:
    """Depth and masks are images too, so `depth_image` is depth. Between those two, the last word decides."""
    roles = [role for word in words for role, known in ROLE_WORDS.items() if word in known]
    return next((role for role in reversed(roles) if role != "pictures"), "pictures" if roles else None)


def without_roles(stem: str) -> Words:
    return tuple(word for word in words_of(stem) if word not in _ANY_ROLE)


def without_stream(stem: str) -> Words:
    return tuple(word for word in words_of(stem) if word not in _STREAM_WORDS)


def is_number(word: str) -> bool:
    return "0" <= word[0] <= "9" and "0" <= word[-1] <= "9"


def frame_words(pictures: list[str], others: list[str]) -> tuple[dict[str, Words], dict[str, Words]]:
    """What is left of each stem to identify its frame, on both sides.

    A word that all of one side has and the other lacks names that stream, as in left_01 beside depth_01. If both sides
    have such a word, they may be two scenes or views, as kitchen_01 and office_01 are, and the words stay.
    """
    first, second = ({stem: without_stream(stem) for stem in stems} for stems in (pictures, others))
    labels = [_shared_words(own).difference(*other.values()) for own, other in ((first, second), (second, first))]
    dropped = set() if all(labels) else labels[0] | labels[1]
    first, second = (
        {stem: tuple(word for word in words if word not in dropped) for stem, words in side.items()}
        for side in (first, second)
    )
    return first, second


def _shared_words(side: dict[str, Words]) -> set[str]:
    return {
        word
        for word in next(iter(side.values()), ())
        if not is_number(word) and all(word in words for words in side.values())
    }
