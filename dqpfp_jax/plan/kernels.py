"""Counts the kernels and collectives in the text of a compiled program."""

import collections
import re

COMPUTATION = re.compile(r"^(ENTRY )?%?([\w.-]+) .*\{\n((?:.*\n)*?)\}", re.MULTILINE)
OPERATION = re.compile(r"^ +(?:ROOT )?\S+ = .*? ([a-z][a-z-]*)\((.*)", re.MULTILINE)
CALLED = re.compile(r"(?:body|condition|calls|to_apply|_computation)=%?([\w.-]+)|branch_computations=\{(.*?)\}")
TRIPS = re.compile(r'"known_trip_count":\{"n":"(\d+)"')

FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier", "add-dependency", "after-all"}
CALLERS = {"while", "conditional", "call", "async-start"}
COLLECTIVES = ("all-reduce", "all-gather", "all-to-all", "reduce-scatter", "collective-")


def count_launches(text: str) -> tuple[int, int]:
    """Kernels and collectives. A library call counts as one kernel, and a loop of unknown length as one round."""
    found = COMPUTATION.findall(text)
    bodies = {name: body for _, name, body in found}

    def launches(computation: str) -> collections.Counter[str]:
        total: collections.Counter[str] = collections.Counter()
        for operation, rest in OPERATION.findall(bodies[computation]):
            if operation in CALLERS:
                trips = int(known[1]) if (known := TRIPS.search(rest)) else 1
                for name in re.findall(r"[\w.-]+", " ".join(map(" ".join, CALLED.findall(rest)))):
                    total.update({kind: trips * count for kind, count in launches(name).items()})
            elif operation not in FREE and not operation.endswith("-done"):
                total["collectives" if operation.startswith(COLLECTIVES) else "kernels"] += 1
        return total

    total = launches(next(name for is_entry, name, _ in found if is_entry))
    return total["kernels"], total["collectives"]
