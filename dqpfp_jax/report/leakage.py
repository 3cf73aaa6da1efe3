"""Whether weights are being tested on pictures that they were trained on."""

from typing import TYPE_CHECKING, Any

from dqpfp_jax.data.inputs import DepthOptions
from dqpfp_jax.data.loading import open_datasets
from dqpfp_jax.data.overlap import find_overlap
from dqpfp_jax.data.standard_sets import incompleteness, standard_counts
from dqpfp_jax.data.stored import StoredDataset
from dqpfp_jax.errors import InputError

if TYPE_CHECKING:
    from dqpfp_jax.report.runs import Run


def count_trained_on(run: "Run", tested: StoredDataset) -> int | None:
    """How many of the pictures the run was trained on, or None if it may have been and that cannot be checked.

    Weights record only the name, count and fingerprint of each training set. A run's directory also says where it was.
    """
    fingerprint = tested.describe()["fingerprint"]
    stored = [each for each in run.trained_on if "fingerprint" in each]
    if fingerprint in _fingerprints(stored):
        return len(tested)
    was_checked = fingerprint in _fingerprints(run.record("data.json").get("test", []))
    if not stored or (was_checked and not run.config.get("data.allow_overlap")):
        return 0
    if trained := _training_sets(run):
        return len(list(find_overlap(trained, [tested])))
    return None if any(_may_overlap(each, tested) for each in stored) else 0


def _fingerprints(records: list[dict[str, Any]]) -> list[str]:
    return [each.get("fingerprint", "") for each in records]


def _training_sets(run: "Run") -> list[StoredDataset]:
    """Empty unless they are still where they were, and as they were."""
    data = run.record("config.json").get("data", {})
    if not data.get("train"):
        return []
    try:
        options = DepthOptions(data["near"], data["zero"], data["aspect"])
        need_depth = not data.get("simulate_depth")
        datasets = open_datasets(
            data["train"], split="train", size=run.image_size, options=options, need_depth=need_depth
        )
    except InputError:
        return []
    is_unchanged = _fingerprints([each.describe() for each in datasets]) == _fingerprints(run.trained_on)
    return [each for each in datasets if is_unchanged and isinstance(each, StoredDataset)]


def _may_overlap(trained: dict[str, Any], tested: StoredDataset) -> bool:
    """Namesakes may, unless they are the two standard halves of one benchmark."""
    standard = standard_counts(tested.name)
    if standard is None or standard != standard_counts(trained["name"]):
        return trained["name"].casefold() == tested.name.casefold()
    return trained["count"] != standard[1].get("train") or bool(incompleteness(tested.name, tested.decoded.stems))
