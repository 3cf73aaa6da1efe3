"""The objects' distances, against those of the objects in the true masks."""

from pathlib import Path

import numpy as np

from dqpfp_jax.datasets.finding.pairing import Pair, list_images, pair_inputs
from dqpfp_jax.io.decoding import decode
from dqpfp_jax.io.masks import FOREGROUND_ABOVE, interpret_mask
from dqpfp_jax.predict import Predictor, SalientObject
from dqpfp_jax.predict.objects.measuring import find_objects
from dqpfp_jax.runtime.threads import map_in_threads

TOLERANCE = 0.02  # metres


def measure(predictor: Predictor, folder: Path) -> dict[str, str]:
    """`folder` holds RGB, depth in millimetres, and GT."""
    predict, masks = predictor.prepared("low"), list_images(folder / "GT")

    def verdicts(pair: Pair) -> list[bool]:
        prediction, mask = predict(*pair[1:]), interpret_mask(decode(masks[pair[0]], "mask"))[0]
        found, true = prediction.objects(0.5), find_objects(prediction.frame, mask, mask > FOREGROUND_ABOVE)
        overlaps = np.array([[_overlap(one, other, mask.shape) for other in found] for one in true])
        agrees = overlaps > 0
        for row, column in np.argwhere(agrees):
            agrees[row, column] = abs((true[row].distance or np.nan) - (found[column].distance or np.nan)) <= TOLERANCE
        if not agrees.size:
            return [len(found) == len(true)] * 4
        each_true = agrees[np.arange(len(true)), overlaps.argmax(axis=1)]
        each_found = agrees[overlaps.argmax(axis=0), np.arange(len(found))]
        is_found = overlaps.max(axis=1) > 0
        return [
            each_true[0],
            is_found.any() and each_true[is_found].all(),
            each_true.all(),
            all([*each_true, *each_found]),
        ]

    results = np.array(list(map_in_threads(verdicts, pair_inputs(folder / "RGB", folder / "depth"))))
    names = (
        "the largest true object",
        "every true object that is found",
        "every true object",
        "every true object, and no other is listed",
    )
    return {
        f"Frames with a distance within 2 cm for {name}": f"{passed} of {len(results)}"
        for name, passed in zip(names, results.sum(axis=0), strict=True)
    }


def _overlap(first: SalientObject, second: SalientObject, shape: tuple[int, ...]) -> int:
    counts = np.zeros(shape, np.uint8)
    for each in (first, second):
        left, top, right, bottom = each.box
        counts[top:bottom, left:right] += each.mask
    return int(np.count_nonzero(counts == 2))
