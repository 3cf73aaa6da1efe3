"""The report as one page that needs no other file."""

import base64
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from dqpfp_jax.report.analysis.findings import Findings
from dqpfp_jax.report.inputs.methods import Method
from dqpfp_jax.report.inputs.sets import PictureSet
from dqpfp_jax.report.render.formats import caption_of
from dqpfp_jax.report.render.style import as_webp

_THUMBNAIL = 240  # pixels


def render_page(findings: Findings, **content: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"caption": caption_of, "embedded": _embedded, "thumbnail": _thumbnail}
    return environment.get_template("page.html").render(
        findings=findings,
        ranking=lambda test_set: _ranking(findings, test_set),
        facts={method: _facts(method, findings) for method in findings.methods},
        **content,
    )


def _embedded(webp: bytes) -> str:
    return f"data:image/webp;base64,{base64.b64encode(webp).decode()}"


def _thumbnail(pixels: np.ndarray) -> str:
    picture = Image.fromarray(pixels)
    picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
    return _embedded(as_webp(picture))


def _ranking(findings: Findings, test_set: PictureSet) -> list[tuple[str, np.ndarray]]:
    """Every picture's stem and each method's S, worst first."""
    scores = np.transpose([each.records["s_measure"].mean(axis=0) for each in findings.results[test_set].values()])
    return [(test_set.stems[index], scores[index]) for index in findings.worst_first(test_set)]


def _facts(method: Method, findings: Findings) -> dict[str, str]:
    """What a method is. Pages get shared, so no paths are given."""
    if not method.runs:
        return {"Source": "A folder of maps"}
    run, runs = method.runs[0], [each.runs[0] for each in findings.methods if each.runs]
    peers = [each.settings for each in runs if type(each.network) is type(run.network)]
    apart = {
        name: value
        for name, value in run.settings.items()
        if name not in ("data.train", "initial_weights") and any(peer.get(name, value) != value for peer in peers)
    }
    degraded = [
        name.removeprefix("degrade.") for name, share in run.config.items() if name.startswith("degrade.") and share
    ]
    facts = {
        "Network": f"{type(run.network).__name__} at {run.image_size} x {run.image_size}",
        "Trained on": ", ".join(f"{each.get('name')} ({each.get('count')})" for each in run.trained_on),
        "Degraded in training": ", ".join(degraded),
        "Seeds": ", ".join(str(each.seed) for each in method.runs if each.seed is not None),
        "Settings that vary": ", ".join(f"{name}={value}" for name, value in apart.items()),
    }
    return {name: fact for name, fact in facts.items() if fact}
