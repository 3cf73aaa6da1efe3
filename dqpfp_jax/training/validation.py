"""When a run is validated, which weights that selects, and when it gives up."""

import dataclasses
import math

from ml_collections import ConfigDict

from dqpfp_jax.datasets.dataset import Dataset
from dqpfp_jax.models.contract import Variables
from dqpfp_jax.scores import SCORES, Score
from dqpfp_jax.training.checkpoints.snapshot import Best
from dqpfp_jax.training.sources import Sources


@dataclasses.dataclass(frozen=True)
class Validation:
    dataset: Dataset
    score: Score
    every: int  # steps
    patience: int  # validations without a better score; 0 is endless
    last_step: int

    @classmethod
    def of(cls, config: ConfigDict, sources: Sources) -> "Validation | None":
        if not sources.validation:
            return None
        settings, per_epoch = config.validation, sources.steps_per_epoch
        every = max(1, round(settings.every_epochs * per_epoch))
        return cls(sources.validation, SCORES[settings.score], every, settings.patience, config.epochs * per_epoch)

    def before_any(self, variables: Variables) -> Best:
        return Best(variables, math.inf if self.score.lower_is_better else -math.inf, 0)

    def is_due(self, step: int) -> bool:
        return step % self.every == 0 or step == self.last_step

    def better(self, best: Best, variables: Variables, scores: dict[str, float], step: int) -> Best:
        value = scores[self.score.key]
        return Best(variables, value, step) if self.score.is_better(value, best.score) else best

    def is_exhausted(self, best: Best, step: int) -> bool:
        """It follows from the steps alone, so a resumed run stops where an undisturbed one would."""
        return bool(self.patience) and step // self.every - math.ceil(best.step / self.every) >= self.patience

    def describe(self, step: int, scores: dict[str, float], best: Best) -> str:
        values = ", ".join(f"{score.heading} {scores[key]:.4f}" for key, score in SCORES.items())
        return f"Validation at step {step}: {values}" + f". Best {self.score.heading} so far." * (best.step == step)
