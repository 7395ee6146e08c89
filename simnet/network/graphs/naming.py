"""Whether a file's nodes go by their ids or by an attribute."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from simnet.io.sheet import plain
from simnet.network.graphs.described import node_name
from simnet.network.graphs.raw_graph import RawGraph
from simnet.schema.errors import InputError, suggest


def _labels(raw: RawGraph, attribute: str) -> list[str]:
    cells = raw.node_attributes[attribute]
    return ["" if cell is None else node_name(cell).strip() for cell in cells]


def named_by(raw: RawGraph, attribute: str) -> RawGraph:
    if plain(attribute) not in raw.node_attributes:
        if attribute == "id":
            return raw
        remedy = suggest(attribute, dict.fromkeys(["id", *raw.node_attributes]))
        raise InputError(f"the file's nodes have no {attribute!r}. {remedy}")
    names = _labels(raw, plain(attribute))
    if "" in names:
        node = raw.names[names.index("")]
        raise InputError(f"the node {node!r} has no {attribute}. Give it one, or name by id.")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} nodes have the {attribute} {name!r}. Rename, or name by id.")
    return replace(raw, names=names)


def named_by_id(raw: RawGraph, named_by_data: Sequence[str] | None) -> RawGraph:
    """Refused if the table's agents could as well be labels, which would put them elsewhere."""
    wanted, ids = set(named_by_data or ()), set(raw.names)
    for attribute in ("label", "name"):
        if attribute not in raw.node_attributes:
            continue
        labels = _labels(raw, attribute)
        differing = [(i, label) for i, label in zip(raw.names, labels, strict=True) if i != label]
        clash = next((pair for pair in differing if pair[1] in wanted), None)
        if clash and len(wanted.intersection(labels)) >= len(wanted & ids):
            raise InputError(
                f"the table's agents match the nodes' {attribute}s, which are not their ids: the "
                f"node with id {clash[0]} has the {attribute} {clash[1]!r}. "
                f"Set name_by: {attribute}, or name_by: id."
            )
        if clash := next((pair for pair in differing if pair[1] in ids), None):
            note = (
                f"Named the agents by id, so agent {clash[0]} is the node with the {attribute} "
                f"{clash[1]!r}; name_by: {attribute} uses those."
            )
            raw = replace(raw, notes=(*raw.notes, note))
    return raw
