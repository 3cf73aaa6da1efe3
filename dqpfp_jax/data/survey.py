"""What a dataset holds, for `dqpfp check`."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from dqpfp_jax.data.polarity import MIN_CONTRAST
from dqpfp_jax.data.standard_sets import standard_counts
from dqpfp_jax.data.stored import StoredDataset


def survey(dataset: StoredDataset, split: str) -> dict[str, Any]:
    """Facts as JSON. `problems` stop training; `notes` do not, and are worth a look."""
    facts = dataset.decoded.facts
    standard = standard_counts(dataset.name)
    return {
        **dataset.describe(),
        "location": dataset.triples.location,
        "split": split,
        "layout": dataset.triples.layout,
        "standard": standard and {"name": standard[0], "counts": standard[1]},
        "picture_sizes": _tally(each.picture_size for each in facts),
        **(_of_depth(dataset) if dataset.triples.has_depth else {}),
        "mask_encodings": _tally(each.mask_encoding for each in facts),
        "notes": _notes(dataset, standard),
        "problems": dataset.problems(),
    }


def _of_depth(dataset: StoredDataset) -> dict[str, Any]:
    facts = dataset.decoded.facts
    holes = [each.holes for each in facts] or [0.0]
    return {
        "depth_sizes": _tally(each.depth_size for each in facts),
        "depth_kinds": _tally(each.depth_kind for each in facts),
        "holes": {"mean": sum(holes) / len(holes), "max": max(holes)},
        "near_evidence": str(dataset.evidence),
    }


def _notes(dataset: StoredDataset, standard: tuple[str, dict[str, int]] | None) -> list[str]:
    notes = []
    if standard and len(dataset) not in standard[1].values():
        notes.append(
            f"{len(dataset)} is not a standard count of {standard[0]}, so scores will not compare with papers'"
        )
    if dataset.options.near != "auto" and dataset.evidence.verdict not in (None, dataset.options.near):
        notes.append(f"near is set to {dataset.options.near}, and the masks say {dataset.evidence.verdict}")
    by_stem = list(zip(dataset.decoded.stems, dataset.decoded.facts, strict=True))
    towards_near = 1 if dataset.decoded.near == "high" else -1
    stems_by_remark = {
        "in no name list, and so not used": dataset.triples.unlisted,
        "with an empty mask": [stem for stem, facts in by_stem if facts.is_mask_empty],
        "with flat or wholly missing depth": [
            stem for stem, facts in by_stem if facts.is_depth_flat and dataset.triples.has_depth
        ],
        "with the object clearly behind its background": [
            stem for stem, facts in by_stem if towards_near * (facts.contrast or 0) < -MIN_CONTRAST
        ],
    }
    return notes + [f"{len(stems)} {remark}: {', '.join(stems)}" for remark, stems in stems_by_remark.items() if stems]


def _tally(values: Iterable[str]) -> dict[str, int]:
    return dict(Counter(values).most_common())
