"""The command line: arguments in, exit code out."""

import gc
import inspect
import io
import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import simnet
from simnet.schema.errors import InputError, SimnetError

app = typer.Typer(
    help="Simulate distributed estimation, and plot error against communication.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

#: A log or a pipe is told the progress this seldom.
_QUIET_SECONDS = 60

Command = Callable[..., None]
Scenario = Annotated[Path, Argument(help="A scenario's YAML file.")]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="Where to write. By default, under results/.")
]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a dotted key.")
]
Jobs = Annotated[int | None, Option(min=1, help="Worker processes. By default, all cores.")]
Engine = Annotated[Literal["auto", "agents", "batched"], Option(help="Both give the same results.")]
NoPlots = Annotated[bool, Option("--no-plots", help="Write the tables only.")]
Force = Annotated[bool, Option("--force", help="Replace simnet's files in the folder.")]
Plugin = Annotated[list[Path] | None, Option(metavar="FILE.py", help="Load your own kinds.")]


def _axis(given: list[str] | None, key: str, option: str) -> Any:
    return _pairs([f"{key}={text}" for text in given or []], option, lists=True).get(key)


def _pairs(given: list[str] | None, option: str, lists: bool = False) -> dict[str, Any]:
    from simnet.scenario.yaml_text import parse_yaml
    from simnet.study.opening import given_twice

    pairs = {}
    for item in given or []:
        key, equals, text = item.partition("=")
        if not equals:
            raise InputError(f"got {item!r}; write KEY=VALUE.", place=option)
        if key.strip() in pairs:
            raise given_twice(key.strip(), option, option)
        pairs[key.strip()] = parse_yaml(f"[{text}]" if lists else text, option)[0]
    return pairs


def _say(note: str) -> None:
    print(note, file=sys.stderr, flush=True)


@contextmanager
def _progress_bar() -> Iterator[Callable[[float], None]]:
    if not sys.stderr.isatty():
        said_at = time.monotonic()

        def now_and_then(share: float) -> None:
            nonlocal said_at
            if time.monotonic() > said_at + _QUIET_SECONDS:
                said_at = time.monotonic()
                _say(f"{share:.0%} done.")

        yield now_and_then
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Simulating", total=1)
        yield lambda share: bar.update(task, completed=share)


def _study(
    twin: Callable[..., Any],
    scenario: Path,
    *,
    out: Out = None,
    set_: Set = None,
    jobs: Jobs = None,
    engine: Engine = "auto",
    no_plots: NoPlots = False,
    force: Force = False,
    plugin: Plugin = None,
    **own: Any,
) -> Any:
    with _progress_bar() as progress:
        return twin(
            scenario,
            out=out or "auto",
            set=_pairs(set_, "--set"),
            jobs=jobs,
            engine=engine,
            plots=not no_plots,
            force=force,
            plugins=plugin or (),
            keeps_replicates=False,
            say=_say,
            progress=progress,
            **own,
        )


def _question(
    twin: Callable[..., Any],
    scenario: Path,
    *,
    zeta: Annotated[list[str] | None, Option(metavar="5,20", help="Periods to try.")] = None,
    stop: Annotated[
        list[str] | None, Option(metavar="100,400", help="Stopping times to try.")
    ] = None,
    vary: Annotated[list[str] | None, Option(metavar="KEY=A,B", help="Any other axis.")] = None,
    target: Annotated[float | None, Option(help="Name the cheapest with this error.")] = None,
    budget: Annotated[
        str | None,
        Option(
            metavar="COST", help="Name the best within this: 5kB, or with --minimize 2J or 1year."
        ),
    ] = None,
    metric: Annotated[
        str | None, Option(help="A column to use in place of error (on a table, error_in_se).")
    ] = None,
    minimize: Annotated[str | None, Option(help="A column to use in place of bytes.")] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    **others: Any,
) -> None:
    results = _study(
        twin,
        scenario,
        zeta=_axis(zeta, "protocol.period", "--zeta"),
        stop=_axis(stop, "protocol.stop", "--stop"),
        vary=_pairs(vary, "--vary", lists=True),
        target=target,
        budget=budget,
        metric=metric,
        minimize=minimize,
        cluster=cluster,
        **others,
    )
    _show(results)


def _with_options_of(*lenders: Callable[..., Any]) -> Callable[[Command], Command]:
    """A command whose `**shared` stands for these functions' options, which Typer then sees."""

    def register(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        lent = (p for each in lenders for p in inspect.signature(each).parameters.values())
        shared = [parameter for parameter in lent if parameter.kind is parameter.KEYWORD_ONLY]
        command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        return app.command()(command)

    return register


def _show(results: "simnet.Results") -> None:
    from simnet.report.console import closing_lines

    print(closing_lines(results))


@_with_options_of(_study)
def run(
    scenario: Scenario,
    trace: Annotated[bool, Option("--trace", help="Write every message of one replicate.")] = False,
    **shared: Any,
) -> None:
    """Simulate one scenario, ignoring its sweep."""
    _show(_study(simnet.run, scenario, trace=trace, **shared))


@_with_options_of(_question, _study)
def sweep(scenario: Scenario, **shared: Any) -> None:
    """Simulate every cell of a sweep, on paired samples."""
    _question(simnet.sweep, scenario, **shared)


@_with_options_of(_question, _study)
def tune(
    scenario: Scenario,
    protocols: Annotated[
        list[str] | None, Option(metavar="A,B", help="The kinds to try. By default, all.")
    ] = None,
    **shared: Any,
) -> None:
    """Search for the cheapest protocol and setting that meet a target."""
    _question(simnet.tune, scenario, protocols=protocols and ",".join(protocols), **shared)


@_with_options_of(_study)
def plan(
    scenario: Scenario,
    target: Annotated[float, Option(help="The error that each agent must meet.")],
    confidence: Annotated[float, Option(help="For each agent.")] = 0.95,
    by: Annotated[
        int | None, Option(metavar="STEP", help="Choose the cheapest plan in time.")
    ] = None,
    no_check: Annotated[bool, Option("--no-check", help="Do not simulate the plan.")] = False,
    **shared: Any,
) -> None:
    """Find when communication can stop, with a guarantee."""
    planned = _study(
        simnet.plan,
        scenario,
        target=target,
        confidence=confidence,
        by=by,
        check=not no_check,
        **shared,
    )
    print(planned)
    if planned.holds is False:
        raise typer.Exit(1)


@app.command()
def check(scenario: Scenario, set_: Set = None, plugin: Plugin = None) -> None:
    """Validate a scenario, and print its graph, cells and expected traffic."""
    print(simnet.check(scenario, set=_pairs(set_, "--set"), plugins=plugin or ()))


@app.command()
def plot(
    results: Annotated[list[Path], Argument(help="Result folders.")],
    out: Annotated[
        Path | None, Option(help="By default the folder itself, or one named for all.")
    ] = None,
    x: Annotated[str | None, Option(help="messages, bytes, cost, joules, time, step, ...")] = None,
    y: Annotated[str | None, Option(help="error, mse, distance_to_pooled, ...")] = None,
    xscale: Annotated[Literal["linear", "log"] | None, Option()] = None,
    yscale: Annotated[Literal["linear", "log"] | None, Option()] = None,
    db: Annotated[bool | None, Option("--db/--no-db", help="Errors in decibels.")] = None,
    width: Annotated[Literal["page", "column"] | None, Option(help="7 or 3.5 inches.")] = None,
) -> None:
    """Draw stored results again, or overlay several."""
    named_for_all = Path("results", "+".join(each.resolve().name for each in results)[:200])
    folder = out or (results[0] if len(results) == 1 else named_for_all)
    simnet.plot(*results, out=folder, x=x, y=y, xscale=xscale, yscale=yscale, db=db, width=width)
    print(f"Figures and report.html are in {folder}")


@app.command()
def example(name: Annotated[str | None, Argument(help="Leave out to list them.")] = None) -> None:
    """List the bundled scenarios, or write one here."""
    if name:
        print(f"Wrote {simnet.example(name)}")
    else:
        print("\n".join(f"{name:14} {question}" for name, question in simnet.examples().items()))


@app.command()
def schema() -> None:
    """Print the JSON Schema of scenarios, for editors."""
    print(json.dumps(simnet.json_schema(), indent=1))


def main() -> None:
    gc.set_threshold(50_000)  # Imports make many objects and little garbage.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # ζ and ρ are not in every locale.
    try:
        app(prog_name="simnet")
    except InputError as error:
        _say(f"error: {error.with_flags()}")
        sys.exit(2)
    except SimnetError as error:
        if not isinstance(error, simnet.CellsFailed):
            sys.exit(f"error: {error.with_flags()}")
        if error.results:
            _show(error.results)
        sys.exit(f"error: {len(error.failures)} cells failed, as reported above.")
    except OSError as error:
        sys.exit(f"error: {error}. Finished work is kept: mend this and run the command again.")
    finally:
        gc.freeze()  # Python would spend a tenth of a second or more on collecting at exit.
