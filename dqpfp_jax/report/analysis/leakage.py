"""Whether weights are being tested on pictures that they were trained on."""

from typing import TYPE_CHECKING, Any

from dqpfp_jax.datasets.loading import open_datasets
from dqpfp_jax.datasets.overlap import picture_hashes
from dqpfp_jax.datasets.standard_sets import incompleteness, standard_counts
from dqpfp_jax.datasets.stored import StoredDataset
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.weights.leakage import hashes_as_text, places_trained_on, trained_on

if TYPE_CHECKING:
    from dqpfp_jax.report.inputs.runs import Run


def count_trained_on(run: "Run", tested: StoredDataset) -> int | None:
    """How many of the pictures the run or its ancestors learnt from, or None if some may be and it cannot be told."""
    history = [_with_hashes(run), *run.weights.ancestry]
    unhashed = [each for training in history if "picture_hashes" not in training for each in _stored_sets(training)]
    count = len(trained_on(history, tested))
    return None if not count and any(_may_overlap(each, tested) for each in unhashed) else count


def _stored_sets(training: Any) -> list[dict[str, Any]]:
    return [dataset for dataset in training.get("datasets", ()) if "fingerprint" in dataset]


def _with_hashes(run: "Run") -> Any:
    """Weights of format version 1 have none. Their training sets may still be where, and as, the run had them."""
    training, data = run.weights.training, run.record("config.json").get("data", {})
    if "picture_hashes" in training or not data.get("train"):
        return training
    try:
        options = DepthOptions(data["near"], data["zero"], data["aspect"])
        need_depth = not data.get("simulate_depth")
        datasets = open_datasets(
            data["train"], split="train", size=run.image_size, options=options, need_depth=need_depth
        )
    except InputError:
        return training
    if [each.describe()["fingerprint"] for each in datasets] != [
        each["fingerprint"] for each in _stored_sets(training)
    ]:
        return training
    return {**training, "picture_hashes": hashes_as_text(picture_hashes(datasets)[places_trained_on(training)])}


def _may_overlap(trained: dict[str, Any], tested: StoredDataset) -> bool:
    """Namesakes may, unless they are the two standard halves of one benchmark."""
    standard = standard_counts(tested.name)
    if standard is None or standard != standard_counts(trained["name"]):
        return trained["name"].casefold() == tested.name.casefold()
    return trained["count"] != standard[1].get("train") or bool(incompleteness(tested.name, tested.decoded.stems))
