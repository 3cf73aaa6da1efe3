"""The field's benchmarks, under their several names, and how many triples each should have."""

import hashlib
import re
from collections.abc import Collection

from dqpfp_jax.datasets.finding.stems import loose_stem

# Pattern of names: the usual name, and the counts of the whole set and its standard splits.
_STANDARD_SETS = {
    "nju2k|njud|nju2000": ("NJU2K", {"full": 1985, "train": 1485, "test": 500}),
    "nlpr": ("NLPR", {"full": 1000, "train": 700, "test": 300}),
    "dut-?rgbd|dutlf-?d(epth)?": ("DUT-RGBD", {"full": 1200, "train": 800, "test": 400}),
    "stereo?(1000)?|ssb": ("STERE", {"full": 1000}),
    "sip": ("SIP", {"full": 929}),
    "des|rgbd135": ("DES", {"full": 135}),
    "lfsd": ("LFSD", {"full": 100}),
    "ssd(100)?": ("SSD", {"full": 80}),
}
# Of the sorted names in the standard test halves, which are those of lartpang/CAVER.
_TEST_LIST_DIGESTS = {"NJU2K": "b34b6c40ebf902b1", "NLPR": "e47a414ed471a01c"}


def standard_counts(name: str) -> tuple[str, dict[str, int]] | None:
    """The benchmark that a dataset's name stands for, if it is exactly one, and that benchmark's counts."""
    words = re.sub(r"[^a-z0-9]+", "-", name.casefold())
    found = [entry for pattern, entry in _STANDARD_SETS.items() if re.search(rf"(^|-)({pattern})(-|$)", words)]
    return found[0] if len(found) == 1 else None


def incompleteness(name: str, stems: Collection[str]) -> str:
    """Why these pictures are not a benchmark's standard test set; empty if nothing says so."""
    if not (standard := standard_counts(name)):
        return "it is not named like a benchmark"
    benchmark, counts = standard
    if len(stems) != (count := counts.get("test", counts["full"])):
        return f"the standard test set has {count:,} pictures, and this has {len(stems):,}"
    digest = hashlib.sha256("\n".join(sorted(map(loose_stem, stems))).encode(errors="replace")).hexdigest()[:16]
    if digest != _TEST_LIST_DIGESTS.get(benchmark, digest):
        return f"its {count} pictures do not have the names of the standard test split"
    return ""
