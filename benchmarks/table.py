"""Results as text."""

from collections.abc import Mapping
from typing import Any

from benchmarks.results import Result

QUIET_CORES = 0.3
COLUMNS = "  {:<24}{:>10}{:>22}{:>7}{:>14}{:>9}{:>9}  {}"
HEADINGS = COLUMNS.format("", "median", "quartiles", "times", "first call", "memory", "/ ours", "").rstrip()


def format_machine(hardware: Mapping[str, Any], versions: Mapping[str, str]) -> str:
    return (
        "{devices} x {device} ({platform}). {processor}, {cores} cores, ".format_map(hardware)
        + f"{hardware['memory_bytes'] / 1e9:.0f} GB, {hardware['system']}\n"
        + ", ".join(f"{name} {version}" for name, version in versions.items())
    )


def format_result(name: str, result: Result) -> str:
    lines = [f"\n{name}: {_verdict(result)}"]
    if "ours" in result:
        sides = {"ours": result["ours"], **result["peers"], **result["beside"]}
        lines += [f"  {result['work']}", HEADINGS]
        lines += [_format_side(*named) for named in sides.items() if "error" not in named[1]]
        if result["busy_cores"] > QUIET_CORES:
            lines.append(f"  UNRELIABLE: other programs kept {result['busy_cores']:.1f} cores busy")
    return "\n".join(lines + [f"  FAILED {problem}" for problem in result["problems"]])


def _verdict(result: Result) -> str:
    ours, unit = result.get("ours", {}), "x"
    if result["speedup"]:
        figure = f"{result['speedup']:.2f} x the fastest peer tried, {result['fastest_peer']}"
    elif result["problems"]:
        return "no figure"
    else:
        unit = ours.get("rate_unit", "s")
        figure = _rate(ours) or _duration(ours["seconds"])
    if result["target"] is None:
        return figure
    outcome = {True: "met", False: "MISSED", None: "not judged, since a side failed"}[result["met"]]
    return f"{figure} (target {result['target']:,g} {unit}: {outcome})"


def _format_side(name: str, side: Result) -> str:
    notes = [_rate(side)]
    if side["peak_device_bytes"]:
        notes.append(f"{side['peak_device_bytes'] / 1e9:.1f} GB on the device")
    if "difference" in side:
        notes.append(f"agrees within {side['difference']:.1g}")
    return COLUMNS.format(
        name,
        _duration(side["seconds"]),
        " to ".join(map(_duration, side["quartiles"])),
        side["samples"],
        f"{'cold ' * side['compiled_cold']}{side['compile_seconds']:.1f} s",
        f"{side['peak_bytes'] / 1e9:.1f} GB",
        f"{side['speedup']:.2f}" if "speedup" in side else "",
        ", ".join(filter(None, notes)),
    ).rstrip()


def _rate(side: Result) -> str:
    return f"{side['rate']:,.0f} {side['rate_unit']}" if "rate" in side else ""


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"
