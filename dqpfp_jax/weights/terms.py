"""The terms and the credit that weights take on from the public data that they learnt from."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from dqpfp_jax.datasets.standard_sets import standard_counts
from dqpfp_jax.models.backbones import BACKBONES, Checkpoint

AUTHORS = {
    "ECSSD": "Shi, Yan, Xu and Jia (2016)",
    "DUTS": "Wang, Lu, Wang, Feng, Wang, Yin and Ruan (2017)",
    "NJU2K": "Ju, Ge, Geng, Ren and Wu (2014)",
    "NLPR": "Peng, Li, Xiong, Hu and Ji (2014)",
    "DUT-RGBD": "Piao, Ji, Li, Zhang and Lu (2019)",
    "SSD": "Li and Zhu (2017)",
    "NYUv2": "Silberman, Hoiem, Kohli and Fergus (2012)",
}
NOT_MIT = "The MIT licence of dqpfp-jax covers its code, and not these weights."


def terms_of(history: Iterable[Mapping[str, Any]], own: Iterable[Checkpoint] = ()) -> tuple[list[str], list[str]]:
    """Sentences of terms and sentences of credit, for the records of these trainings and a user's `own` checkpoints."""
    checkpoints = [*own, *(kind.checkpoint for kind in BACKBONES.values())]
    known = {each.repository: each.terms for each in checkpoints if each}
    terms, credit = [NOT_MIT], []
    for training in history:
        for repository in training.get("pretrained", ()):
            terms.append(known.get(repository, f"They descend from {repository}, whose own terms apply."))
            credit.append(f"A backbone started from {repository}.")
        for dataset in (*training.get("datasets", ()), *training.get("rooms", ())):
            if public := _public_name(dataset["name"]):
                terms.append(f"Research only: they learnt from {public}, which is research data with no open licence.")
                credit.append(f"The pictures and labels of {public} are the work of {AUTHORS[public]}.")
            elif not dataset.get("generated"):
                terms.append(f"They learnt from {dataset['name']}, whose own terms apply.")
    return list(dict.fromkeys(terms)), list(dict.fromkeys(credit))


def _public_name(name: str) -> str | None:
    words = re.split(r"[^a-z0-9]+", name.casefold())
    standard = (standard_counts(name) or [None])[0]
    return next((public for public in AUTHORS if public == standard or public.casefold() in words), None)
