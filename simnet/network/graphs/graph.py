"""The `graph` section of a scenario, of which each way to make one is a kind."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from pydantic import ValidationInfo

from simnet.network.changes.changes import Changes
from simnet.network.topology import Topology
from simnet.schema.base import Kind
from simnet.schema.in_memory import is_instance


class Graph(Kind):
    """The `graph` section of a scenario."""

    changes: Changes | None = None

    mistaken_keys: ClassVar = {"m": "agents", "n": "agents", "nodes": "agents", "size": "agents"}

    @classmethod
    def parse(cls, given: Any, info: ValidationInfo) -> Self:
        is_networkx = is_instance(given, "networkx", "Graph")
        return super().parse({"kind": "file", "path": given} if is_networkx else given, info)

    def keeps_largest(self) -> bool:
        """Whether a disconnected graph gives its largest part, instead of being refused."""
        return False

    @abstractmethod
    def build(self, named_by_data: Sequence[str] | None, seed: int) -> Topology: ...


class GivenGraph(Graph):
    """A graph whose nodes the user names."""

    largest: bool = False

    def keeps_largest(self) -> bool:
        return self.largest
