"""Prints the benchmark table. Usage: python run.py [WORD ...], to run only rows with such a name.

Times are the CPU seconds of a whole process on one thread, start-up included: the best of up to
three runs for a short row. A ratio is the rival's time over that of simnet's command line, so more
is better.
"""

import argparse
import compileall
import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rows
import yaml

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_known = {}


def measure(arguments, wall=False):
    """Seconds, and peak megabytes."""
    arguments, runs = tuple(map(str, arguments)), []
    if not wall and arguments in _known:
        return _known[arguments]
    while len(runs) < 3 and sum(seconds for seconds, _ in runs) < 2.5:
        began = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(
            [sys.executable, *arguments], env=os.environ | ONE_THREAD, **quiet
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        if status:
            sys.exit(f"failed: python {' '.join(arguments)}")
        seconds = time.perf_counter() - began if wall else usage.ru_utime + usage.ru_stime
        runs.append((seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)))
    _known[arguments] = min(runs)
    return min(runs)


def commands(row, jobs=1):
    """The same work through the command line and through Python."""
    path = f"scenario{len(_known)}.yaml"
    Path(path).write_text(yaml.safe_dump(row.scenario, sort_keys=False))
    options = {} if row.command == "check" else {"jobs": jobs, "plots": False, **row.options}
    flags = [] if row.command == "check" else ["--out", "out", "--force"]
    for name, value in options.items():
        flags += [f"--no-{name}"] * (not value) if isinstance(value, bool) else [f"--{name}", value]
    if row.plugin:
        flags, options = [*flags, "--plugin", row.plugin], options | {"plugins": [row.plugin]}
    wanted = {"check": "rho", "plan": "trade"}.get(
        row.command, "figures" if options.get("plots") else "summary"
    )
    options |= {"out": "out", "force": True} if options.get("plots") else {}
    program = f"import simnet; simnet.{row.command}({path!r}, **{options}).{wanted}"
    return ["-m", "simnet", row.command, path, *flags], ["-c", program]


def line(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    options = parser.parse_args()

    def wanted(name):
        return not options.words or any(word in name for word in options.words)

    compileall.compile_dir(rows.ROOT / "simnet", quiet=1)  # As an installed package is.
    measure(["-c", "import simnet.study.api, simnet.schema.kernels as k; k.load_all(print)"])
    every_row = [
        *rows.targets(),
        *rows.shapes(),
        *rows.kinds(),
        *rows.adaptive(),
        *rows.files(),
    ]
    line("Work", "Command (s)", "Python (s)", "Peak (MB)", "Rival: its seconds, and the ratio")
    line("---", "--:", "--:", "--:", "---")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for row in (row for row in every_row if wanted(row.name)):
            if row.prepare:  # In a child, or its memory would count towards every later peak.
                if not (child := os.fork()):
                    row.prepare()
                    os._exit(0)
                os.waitpid(child, 0)
            (ours, peak), (in_python, _) = map(measure, commands(row))
            theirs = {rival.name: measure(rival.command)[0] / rival.share for rival in row.rivals}
            ratios = "; ".join(f"{name} {s:,.2f}, **{s / ours:.2f}**" for name, s in theirs.items())
            if row.per_second:
                (summary,) = csv.DictReader(Path("out/summary.csv").read_text("utf-8").splitlines())
                total = float(summary[row.per_second]) * float(summary["replicates"])
                ratios = f"**{total / ours:,.0f}** {row.per_second} a second"
            line(row.name, f"{ours:.2f}", f"{in_python:.2f}", f"{peak:,.0f}", ratios)
        for name, *scenarios in (
            each for each in rows.growth() if wanted(f"ten times the {each[0]}")
        ):
            (large, peak), (small, less) = (
                measure(commands(rows.Row(name, each, []))[0]) for each in scenarios
            )
            line(
                f"ten times the {name}",
                f"{large:.2f}",
                "",
                f"{peak:,.0f}",
                f"a tenth: {small:.2f} s and {less:,.0f} MB; **{large / small:.1f}** times as long",
            )
        for name, *scenarios in (each for each in rows.parts() if wanted(f"part: {each[0]}")):
            (ours, peak), (plain, _) = (
                measure(commands(rows.Row(name, each, []))[0]) for each in scenarios
            )
            ratio = f"the plain run {plain:.2f}; **{ours / plain:.1f}** times as long"
            line(f"part: {name}", f"{ours:.2f}", "", f"{peak:,.0f}", ratio)
        for name, scenario in (each for each in rows.in_parallel() if wanted(each[0])):
            row = rows.Row(name, scenario, [], "sweep")
            (two, _), (one, peak) = (measure(commands(row, jobs)[0], wall=True) for jobs in (2, 1))
            line(
                name, f"{two:.2f}", "", f"{peak:,.0f}", f"one worker {one:.2f}, **{one / two:.2f}**"
            )
        os.chdir(rows.ROOT)


if __name__ == "__main__":
    main()
