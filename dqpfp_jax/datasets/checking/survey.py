"""What a dataset holds, for `dqpfp check`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from dqpfp_jax.datasets.checking.registration import misregistration
from dqpfp_jax.datasets.polarity import MIN_CONTRAST
from dqpfp_jax.datasets.standard_sets import standard_counts
from dqpfp_jax.datasets.stored import StoredDataset
from dqpfp_jax.datasets.triples import read_triple
from dqpfp_jax.io.alignment import EDGE_SIZE

REGISTRATION_COUNT = 12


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
    if dataset.triples.has_depth and (note := _registration_note(dataset)):
        notes.append(note)
    by_stem = list(zip(dataset.decoded.stems, dataset.decoded.facts, strict=True))
    towards_near = 1 if dataset.decoded.near == "high" else -1
    stems_by_remark = {
        "in no name list, and so not used": dataset.triples.unlisted,
        "with an empty mask": [stem for stem, facts in by_stem if facts.mask_coverage == "empty"],
        "with a mask that looks inverted": [stem for stem, facts in by_stem if facts.mask_coverage == "inverted"],
        "with flat or wholly missing depth": [
            stem for stem, facts in by_stem if facts.is_depth_flat and dataset.triples.has_depth
        ],
        "with the object clearly behind its background": [
            stem for stem, facts in by_stem if towards_near * (facts.contrast or 0) < -MIN_CONTRAST
        ],
    }
    return notes + [f"{len(stems)} {remark}: {', '.join(stems)}" for remark, stems in stems_by_remark.items() if stems]


def _registration_note(dataset: StoredDataset) -> str | None:
    """From the files, since the dataset may have been decoded too small to show edges."""
    options, count = replace(dataset.options, near=dataset.decoded.near), len(dataset.triples.stems)
    indices = range(0, count, (count - 1) // REGISTRATION_COUNT + 1) if count else []
    results = (read_triple(dataset.triples.files(index), size=EDGE_SIZE, options=options) for index in indices)
    readable = (result[0] for result in results if not isinstance(result, list))
    return misregistration([(arrays["rgb"], arrays["depth"]) for arrays in readable if arrays["depth"].any()])


def _tally(values: Iterable[str]) -> dict[str, int]:
    return dict(Counter(values).most_common())
