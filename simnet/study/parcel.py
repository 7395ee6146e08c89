"""A task packed for another process, which checks that it can run it before opening it."""

import sys
from dataclasses import dataclass

from simnet.schema.errors import SimnetError
from simnet.study.identity import code_digest
from simnet.study.running import ONE_AT_A_TIME, Finished, run_experiments
from simnet.study.shipping import pack, unpack
from simnet.study.tasks import Task

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_STAY_HERE = "Mend the plug-in, or keep to one process with --jobs 1 and no --cluster."


@dataclass(frozen=True)
class Parcel:
    """As bytes, a task needs no plug-ins on its way, and fails only where we can say why."""

    content: bytes
    code: str
    #: The version whose bytecode it holds, if any. Another would crash on it.
    python: str | None

    @classmethod
    def of(cls, task: Task) -> "Parcel":
        try:
            content = pack(
                ([group.experiment for group in task.groups], task.replicates), task.code
            )
        except Exception as error:
            problem = f"A task cannot be sent to a worker ({type(error).__name__}: {error})."
            raise SimnetError(f"{problem} {_STAY_HERE}") from error
        return cls(content, code_digest(), PYTHON if task.code.homes else None)

    def run(self, worker: str) -> Finished:
        """`worker` is what errors call this process."""
        if self.python not in (None, PYTHON):
            raise SimnetError(
                f"{worker} has Python {PYTHON}, and cannot run a plug-in from Python "
                f"{self.python}. Start it with Python {self.python}."
            )
        if self.code != code_digest():
            raise SimnetError(
                f"{worker} has another version of simnet or NumPy. Install the same ones."
            )
        with ONE_AT_A_TIME:
            try:
                experiments, replicates = unpack(self.content)
            except Exception as error:
                raise SimnetError(
                    f"{worker} cannot load its task ({type(error).__name__}: {error}). "
                    f"It needs the same libraries as this command. {_STAY_HERE}"
                ) from error
            return run_experiments(experiments, replicates)
