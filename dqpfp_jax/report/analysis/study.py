"""The depth-quality study: what a network's score and gates do as its depth gets worse."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from tqdm import tqdm

from dqpfp_jax.evaluate import PICTURES_PER_DEVICE
from dqpfp_jax.models.contract import forward
from dqpfp_jax.models.interface import Output
from dqpfp_jax.models.networks import Network, Variables
from dqpfp_jax.models.preprocessing import network_inputs, to_unit
from dqpfp_jax.report.analysis.conditions import CONDITIONS, Condition, Trial
from dqpfp_jax.report.analysis.score_cache import ScoreCache
from dqpfp_jax.report.analysis.scoring import score_records
from dqpfp_jax.report.inputs.runs import Run, map_and_mask
from dqpfp_jax.scores.summary import PairLoader
from dqpfp_jax.synthetic.degradations import degrade


def study_run(
    run: Run, trials: Sequence[Trial], cache: ScoreCache, conditions: Sequence[Condition] = CONDITIONS
) -> dict[Condition, np.ndarray]:
    """A record for each trial under each condition."""
    cases = list(itertools.product(conditions, trials))
    keys = {test_set: run.keys(test_set) for test_set in {trial.test_set for trial in trials}}

    def key(condition: Condition, trial: Trial) -> str:
        return f"{keys[trial.test_set][trial.position]} {condition} {keys[trial.other[0]][trial.other[1]]}"

    def compute(positions: list[int]) -> Iterator[np.ndarray]:
        chosen = [cases[position] for position in positions]
        alphas = []

        def pairs() -> Iterator[PairLoader]:
            for (_, trial), (_, output) in zip(chosen, degraded_outputs(run, chosen), strict=True):
                alphas.append(output.gates.get("alpha", np.nan))
                yield functools.partial(map_and_mask, np.asarray(output.logits), trial.test_set, trial.position)

        records = score_records(pairs(), weighted=False)
        for number, record in enumerate(tqdm(records, f"Degrading, {run.path.name}", len(chosen), False, disable=None)):
            record["alpha"] = alphas[number] if np.shape(alphas[number]) == (5,) else np.mean(alphas[number])
            yield record

    records = cache.records([key(*case) for case in cases], compute)
    return dict(zip(conditions, records.reshape(len(conditions), len(trials)), strict=True))


def degraded_outputs(run: Run, cases: Sequence[tuple[Condition, Trial]]) -> Iterator[tuple[np.ndarray, Output]]:
    """For each case, the depth that the network got and what it gave, without the batch axis."""
    variables = jax.device_put(run.weights.variables)
    for start in range(0, len(cases), PICTURES_PER_DEVICE):
        inputs = [_inputs(*case, run.image_size) for case in cases[start : start + PICTURES_PER_DEVICE]]
        filled = np.arange(PICTURES_PER_DEVICE) % len(inputs)  # to compile one shape only
        rgb, depth = (np.stack(arrays)[filled] for arrays in zip(*inputs, strict=True))
        output = jax.device_get(_outputs(run.network, variables, rgb, depth))
        for row in range(len(inputs)):
            yield depth[row], Output(output.logits[row], (), {name: gate[row] for name, gate in output.gates.items()})


def _inputs(condition: Condition, trial: Trial, size: int) -> tuple[np.ndarray, np.ndarray]:
    dataset, (other_set, other_index) = trial.test_set.dataset(size), trial.other
    rgb, depth, _ = (array[0] for array in dataset.take(np.array([trial.position])))
    other = other_set.dataset(size).take(np.array([other_index])).depth[0]
    # The picture is the seed, so that every strength and every network gets the same pattern.
    rng = np.random.default_rng(int(dataset.decoded.facts[trial.position].digest, 16))
    return rgb, degrade(depth, *condition, rng=rng, other=other)


@functools.partial(jax.jit, static_argnums=0)
def _outputs(network: Network, variables: Variables, rgb: jax.Array, depth: jax.Array) -> Output:
    return forward(network, variables, *network_inputs(to_unit(rgb), to_unit(depth)), train=False)[0]
