"""An input that Python gave in place of a file."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self


class InMemory(ABC):
    """It is saved beside the results, so that their scenario.yaml runs as it is."""

    #: Of that file. It holds a digest of the contents, and so is the input's identity.
    name: str

    @abstractmethod
    def content(self, twins: Iterable[Self]) -> bytes:
        """The file. `twins` are all the study's inputs of this name."""


def is_instance(value: Any, package: str, name: str) -> bool:
    """Without importing the package, which takes long."""
    homes = ((each.__module__.partition(".")[0], each.__name__) for each in type(value).__mro__)
    return (package, name) in homes
