"""The figures that DQPFPNet's authors published."""

from dqpfp_jax.datasets.standard_sets import incompleteness, standard_counts
from dqpfp_jax.report.inputs.sets import PictureSet

LABEL = "DQPFPNet (published)"
SOURCE = "The published row is from Table 1 of DQPFPNet's paper, with its authors' training set and evaluator."

# The last column of Table 1, where DES is called RGBD135.
TABLE_1 = {
    "SIP": {"s_measure": 0.885, "max_f": 0.896, "max_e": 0.943, "mae": 0.046},
    "NLPR": {"s_measure": 0.931, "max_f": 0.930, "max_e": 0.961, "mae": 0.022},
    "NJU2K": {"s_measure": 0.906, "max_f": 0.910, "max_e": 0.947, "mae": 0.036},
    "DES": {"s_measure": 0.941, "max_f": 0.942, "max_e": 0.976, "mae": 0.019},
    "LFSD": {"s_measure": 0.871, "max_f": 0.871, "max_e": 0.906, "mae": 0.065},
    "STERE": {"s_measure": 0.904, "max_f": 0.901, "max_e": 0.947, "mae": 0.040},
}
DECIMALS = 3


def published_scores(test_set: PictureSet) -> dict[str, float]:
    """Empty unless the set is the whole of one that the paper tested on."""
    return {} if why_unpublished(test_set) else _row(test_set)


def why_unpublished(test_set: PictureSet) -> str:
    """For a set that is named like one of the paper's, what keeps it from being that set."""
    return incompleteness(test_set.name, test_set.stems) if _row(test_set) else ""


def _row(test_set: PictureSet) -> dict[str, float]:
    standard = standard_counts(test_set.name)
    return TABLE_1.get(standard[0], {}) if standard else {}
