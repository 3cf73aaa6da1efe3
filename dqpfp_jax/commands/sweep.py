"""`dqpfp sweep`: configs times seeds, and their report."""

import argparse
import contextlib
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax

from dqpfp_jax.commands import report
from dqpfp_jax.config.flags import PREFIX
from dqpfp_jax.errors import InputError
from dqpfp_jax.report.folder import refuse_foreign_folder
from dqpfp_jax.report.inputs.methods import read_argument
from dqpfp_jax.runtime.guard import Guard
from dqpfp_jax.runtime.paths import local_path
from dqpfp_jax.sweep.logs import refuse_foreign_log
from dqpfp_jax.sweep.processes import Stopped, locked, run_in_terminal, run_jobs
from dqpfp_jax.sweep.reporting import data_flags, network_flags
from dqpfp_jax.sweep.runs import DQPFP, NamedConfig, Run, check_configs, plan_runs, require_datasets
from dqpfp_jax.sweep.slots import local_gpus, share_machine
from dqpfp_jax.sweep.summary import results_table

NO_TEST_SET = "No test set was named (--config.data.test=DIR), so there is no report."


class Report(NamedTuple):
    names: Sequence[str]  # of the configs, in the order of their rows
    flags: Sequence[str]
    against: str | None

    def command(self, runs: Sequence[Run]) -> list[str]:
        methods = [f"{name}={run.workdir}" for name in self.names for run in runs if run.name == name]
        return [*DQPFP, "report", *methods, *self.flags, *([f"--against={self.against}"] if self.against else [])]


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    args, overrides, options = _parse(parser, argv)
    jax.config.update("jax_platforms", "cpu")  # Checking runs users' code, which must leave the GPUs to the runs.
    with contextlib.redirect_stdout(sys.stderr):  # What that code prints is not one of the commands.
        configs = check_configs(args.config, overrides)
        planned = _plan_report(parser, configs, options, args.against, args.out / "report")
    runs = plan_runs(configs, args.seeds, args.out)
    if args.print:
        _print_commands(runs, planned)
        return 0

    if args.out.exists() and not args.out.is_dir():
        raise InputError(f"{args.out} is a file. Give a folder as --out.")
    require_datasets(configs)
    for each in runs:
        refuse_foreign_log(each.job.log)
    gpus = local_gpus()
    slots = share_machine(min(args.jobs or len(gpus) or 1, len(runs)), gpus)
    try:
        with locked(args.out) as lock:
            succeeded = run_jobs([each.job for each in runs], slots, lock)
            finished = [each for each, success in zip(runs, succeeded, strict=True) if success]
            is_reported = bool(finished) and _report(configs, finished, planned, lock)
    except Stopped as stop:
        print(stop, file=sys.stderr)
        return 128 + stop.signal
    if missing := [f"{each.job.name}: see {each.job.log}" for each in runs if each not in finished]:
        outcome = "are missing from the table" if is_reported else "there is no new table"
        problem = f"{len(missing)} of {len(runs)} runs failed, and {outcome}. The same command tries them again."
        raise InputError("\n  ".join([problem, *missing]))
    if not is_reported:
        raise InputError("every run has finished, but the report failed. Repeat the sweep to retry only the report.")
    return 0


def _report(configs: Sequence[NamedConfig], finished: Sequence[Run], planned: Report | None, lock: int) -> bool:
    print()
    if not planned:
        rows = [each for named in configs for each in finished if each.name == named.name]
        print(f"{NO_TEST_SET} These are the runs' own results:\n{results_table(rows)}", flush=True)
        return True
    if planned.against in set(planned.names) - {each.name for each in finished}:
        print(f"No run of {planned.against} finished, so differences are taken from the first row.")
        planned = planned._replace(against=None)
    return run_in_terminal(planned.command(finished), lock)


def _plan_report(
    parser: argparse.ArgumentParser, configs: Sequence[NamedConfig], options: list[str], against: str | None, out: Path
) -> Report | None:
    """Checks the report's options now, and not after hours of training."""
    names, flags = [named.name for named in configs], [*data_flags(configs, options), f"--out={out}"]
    checker = argparse.ArgumentParser(prog=parser.prog, usage=parser.usage, allow_abbrev=False)
    args = report.parse_arguments(checker, [names[0], *options, *flags, "--test="])
    others = [read_argument(argument) for argument in args.methods[1:]]
    if against and against not in [*names, *(each.name for each in others)] and all(each.name for each in others):
        raise InputError(f"--against must be one of {', '.join(names)}, not {against!r}")
    if not any(args.test):
        return None
    refuse_foreign_folder(out, Guard(overwrite=args.overwrite))
    return Report(names, [*options, *flags, *network_flags(configs)], against)


def _print_commands(runs: Sequence[Run], planned: Report | None) -> None:
    lines = [shlex.join(each.command) for each in runs]
    if any("\n" in line for line in lines):
        raise InputError("a value holds a line break, so its command cannot be printed on one line.")
    print(*lines, sep="\n", flush=True)
    after = f"When they have finished:\n{shlex.join(planned.command(runs))}" if planned else NO_TEST_SET
    print(f"# {after}", file=sys.stderr)


def _parse(parser: argparse.ArgumentParser, argv: list[str]) -> tuple[argparse.Namespace, list[str], list[str]]:
    """The sweep's own flags, the overrides, and what is left for the report."""
    parser.usage = "%(prog)s --config=NAME[,NAME] --out DIR [--seeds 0,1,2] [--config.FIELD=VALUE ...] [options]"
    parser.epilog = "Each --config.FIELD goes to every run. Other options, such as --scores, go to dqpfp report."
    parser.allow_abbrev = False
    add = parser.add_argument
    configs = "recipes, ablations or FILE.py[:NAME]; may be repeated"
    add("--config", metavar="NAME[,NAME]", type=_specs, action="extend", required=True, help=configs)
    add("--seeds", metavar="N[,N]", type=_seeds, default="0,1,2", help="default: %(default)s")
    add("--out", metavar="DIR", type=local_path, required=True, help="the folder for the runs and the report")
    add("--jobs", metavar="N", type=int, help="the number of runs at a time (default: one for each GPU, or 1)")
    add("--print", action="store_true", help="print the commands instead of running them")
    add("--against", metavar="NAME", help="the baseline config for the differences (default: the first)")
    args, rest = parser.parse_known_args(argv)
    if args.jobs is not None and args.jobs < 1:
        parser.error("--jobs must be 1 or more")
    overrides: list[str] = []
    options: list[str] = []
    for before, word in zip(["", *rest], rest, strict=False):
        is_value = before.startswith(PREFIX) and "=" not in before and not word.startswith("--")
        (overrides if is_value or word.startswith(PREFIX) else options).append(word)
    if any(flag.partition("=")[0] == f"{PREFIX}seed" for flag in overrides):
        raise InputError("a sweep sets each run's seed. Give --seeds instead of --config.seed.")
    return args, overrides, options


def _specs(text: str) -> list[str]:
    path, is_file, argument = text.rpartition(".py")
    if is_file and "," not in argument and local_path(f"{path}.py").is_file():  # Its path may hold a comma.
        return [text]
    if not all(specs := [spec.strip() for spec in text.split(",")]):
        raise argparse.ArgumentTypeError(f"the list {text!r} has an empty item")
    return specs


def _seeds(text: str) -> list[int]:
    seeds = [int(word) if word.strip().isdecimal() else -1 for word in text.split(",")]
    if len(set(seeds)) < len(seeds) or not all(0 <= seed < 2**32 for seed in seeds):
        raise argparse.ArgumentTypeError(f"give different numbers from 0 to 2**32 - 1, such as 0,1,2, not {text!r}")
    return seeds
