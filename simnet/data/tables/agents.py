"""Whose each row is."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from simnet.io.files import composed, readable
from simnet.io.frame import TOTAL, Frame, Labels
from simnet.schema.base import Array
from simnet.schema.errors import InputError, listed


def named_after_files(files: Sequence[Path], rows: Sequence[int]) -> Labels:
    """Without the suffix, and with as many of the folders as it takes to tell them apart."""
    bare = [(path.with_suffix("") if path.suffix == ".gz" else path) for path in files]
    choices = [path.with_suffix("").parts for path in bare], [path.parts for path in files]
    depths = range(1, max(len(path.parts) for path in files) + 1)
    spellings = (["/".join(p[-depth:]) for p in parts] for depth in depths for parts in choices)
    names = next(names for names in spellings if len(set(names)) == len(names))
    codes = np.repeat(np.arange(len(files), dtype=np.int32), rows)
    return Labels([composed(readable(name)) for name in names], codes)


def check_names(frame: Frame, agents: Labels, column: str | None, may_be_empty: bool) -> None:
    if "" in agents.texts and not may_be_empty:
        remedy = 'Fill it in, or leave such rows out with `missing: [""]`.'
        raise frame.error(agents.first_row(""), f"column {column!r} is empty. {remedy}")
    last = agents.texts[agents.codes[-1]]
    if column and TOTAL.fullmatch(last) and agents.codes[-1] not in agents.codes[:-1]:
        raise frame.error(frame.rows - 1, f"this is a {last!r}, not a sample. Delete it.")
    spellings: dict[str, str] = {}
    for name in agents.texts:
        folded = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        other = spellings.setdefault(re.sub(r"^(\d+)[.,]0+$", r"\1", folded), name)
        if other != name:
            problem = f"{name!r} and {other!r} look like one agent. Write it one way."
            raise frame.error(agents.first_row(name), problem)


def owners(named: Labels, agents: Sequence[str], only_in_graph: bool) -> tuple[Array, list[str]]:
    """Each row's agent, or −1 if it has none in the graph; and notes on that."""
    node = {name: i for i, name in enumerate(agents)}
    owner = np.array([node.get(name, -1) for name in named.texts], np.int32)[named.codes]
    strays = [name for name in named.texts if name and name not in node]
    idle = sorted(node.keys() - set(named.texts), key=node.__getitem__)
    if (idle or strays) and not (only_in_graph and owner.max() >= 0):
        sides = [(strays, "table"), (idle, "graph")]
        lists = "".join(f" Only in the {side}: {listed(names)}." for names, side in sides if names)
        raise InputError(
            f"the table and the graph name different agents.{lists} Make the names match, or take "
            "the graph's agents as they are with only_in_graph: true.",
            "agent",
        )
    if not (unowned := np.count_nonzero(owner < 0)):
        return owner, []
    who = listed(strays + ["rows that name none"] * ("" in named.texts))
    return owner, [f"Set aside {unowned:,} rows of agents not in the graph: {who}."]
