"""`results.json`: the scores of a finished run, to which test sets can be added later."""

from typing import Any

from etils import epath
from ml_collections import ConfigDict

from dqpfp_jax.config.building import network_of
from dqpfp_jax.errors import setting
from dqpfp_jax.evaluate import evaluate
from dqpfp_jax.models.contract import Variables
from dqpfp_jax.runtime.files import write_json
from dqpfp_jax.scores import SCORES, format_table
from dqpfp_jax.training.checkpoints.snapshot import Snapshot
from dqpfp_jax.training.distributed.hosts import host_barrier, is_first_host
from dqpfp_jax.training.origin import Origin
from dqpfp_jax.training.sources import Sources
from dqpfp_jax.training.workdir import DATA, RESULTS

FORMAT_VERSION = 1

Results = dict[str, Any]


def results_of(config: ConfigDict, sources: Sources, origin: Origin, end: Snapshot) -> Results:
    """Without any test set yet."""
    variables, step = end.kept
    validation = held_out = None
    if sources.validation:
        scores = evaluate(network_of(config), variables, sources.validation)
        validation = {"score": config.validation.score, "scores": scores}
        held_out = None if "validation" in sources.record else {"step": step, "mae": scores["mae"]}
    return {
        "format_version": FORMAT_VERSION,
        "recipe": config.recipe,
        "generated_scenes": not config.data.train,
        "steps": end.step,
        "kept_step": step,
        "schedule_changes": origin["schedule_changes"],
        "validation": validation,
        "held_out": held_out,
        "data": sources.record | {"test": []},
        "test": {},
    }


def lacks_tests(results: Results, sources: Sources) -> bool:
    return any(dataset.name not in results["test"] for dataset in sources.tests)


def with_tests(
    results: Results, config: ConfigDict, sources: Sources, variables: Variables, workdir: epath.Path
) -> Results:
    """Scores the test sets that the results lack, keeps the others, and writes them all."""
    for dataset, record in zip(sources.tests, sources.record["test"], strict=True):
        if dataset.name not in results["test"]:
            results["test"][dataset.name] = evaluate(network_of(config), variables, dataset)
            results["data"]["test"].append(record)
    with host_barrier():
        if is_first_host():
            write_json(workdir / DATA, results["data"])
            write_json(workdir / RESULTS, results)
    return results


def describe_results(results: Results) -> str:
    lines = []
    if validation := results.get("validation"):
        key = validation["score"]
        best = f"{SCORES[key].heading} on the validation pictures, {validation['scores'][key]:.4f}"
        lines.append(f"Kept step {results['kept_step']} of {results['steps']}, which had the best {best}.")
    if results["generated_scenes"]:
        lines.append("Results of training on generated scenes, not real pictures:")
    lacking = {dataset["name"] for dataset in results["data"]["test"] if dataset.get("without_depth")}
    table = {name + " (no depth)" * (name in lacking): scores for name, scores in results["test"].items()}
    untested = f"No test set was named ({setting('config.data.test', 'DIR')})."
    return "\n".join([*lines, format_table(table) if table else untested])
