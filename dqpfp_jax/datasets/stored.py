"""A dataset of files, served from its decoded cache."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.datasets.cache import Decoded
from dqpfp_jax.datasets.dataset import Batch
from dqpfp_jax.datasets.polarity import MIN_AGREEMENT, MIN_CONTRAST, Evidence, weigh
from dqpfp_jax.datasets.triples import Triples
from dqpfp_jax.errors import setting
from dqpfp_jax.io.coverage import masks_problem
from dqpfp_jax.io.decoding import decode, turn
from dqpfp_jax.io.inputs import HOW_TO_CHOOSE_NEAR, DepthOptions
from dqpfp_jax.io.masks import interpret_mask
from dqpfp_jax.runtime.files import digest_of


@dataclass(frozen=True, eq=False, repr=False)
class StoredDataset:
    """A `Dataset`, as long as `problems` is empty."""

    triples: Triples
    decoded: Decoded
    options: DepthOptions

    @property
    def name(self) -> str:
        return self.triples.name

    @property
    def evidence(self) -> Evidence:
        return weigh(facts.contrast for facts in self.decoded.facts)

    def __len__(self) -> int:
        return len(self.decoded.stems)

    def take(self, indices: NDArray[np.int64]) -> Batch:
        return Batch(*(self.decoded.arrays[name][indices] for name in Batch._fields))

    def mask(self, index: int) -> NDArray[np.uint8]:
        mask, _ = interpret_mask(decode(self.triples.mask_file(index), "mask"))
        return np.ascontiguousarray(turn(mask, self.decoded.facts[index].mask_turn))

    def describe(self) -> dict[str, Any]:
        digests = [facts.digest for facts in self.decoded.facts]
        polarity = {
            "near": self.decoded.near,
            "near_source": "masks" if self.options.near == "auto" else "set",
            "near_from_masks": self.evidence.verdict,
        }
        return {
            "name": self.name,
            "count": len(self),
            **(polarity if self.triples.has_depth else {"simulated_depth": True}),
            "unlisted": len(self.triples.unlisted),
            "fingerprint": digest_of([digests, self.decoded.near, self.options.zero]),
        }

    def problems(self) -> list[str]:
        """Everything that stands in the way of training or scoring."""
        problems, facts = self.triples.problems + self.decoded.problems, self.decoded.facts
        if problem := masks_problem((each.mask_coverage for each in facts), self.triples.location):
            problems.append(problem)
        elif (
            facts
            and self.triples.has_depth
            and self.options.near == "auto"
            and self.evidence.verdict != self.decoded.near
        ):
            low, high = (setting("config.data.near", f"{self.name}={side}") for side in ("low", "high"))
            problems.append(
                f"cannot tell whether near is low or high in {self.triples.location}: {self.evidence}"
                f" ({MIN_AGREEMENT:.0%} and {MIN_CONTRAST} are needed). Set {low} or {high}."
                f" {HOW_TO_CHOOSE_NEAR} If it mixes both, split it in two."
            )
        return problems
