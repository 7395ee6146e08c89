"""The rows of a trace: of each message, and on a medium with windows of each frame."""

import numpy as np

from simnet.engine.traffic import Stack
from simnet.network.channel import NO_ACCESS, UNSENT
from simnet.schema.base import Array
from simnet.schema.units import NANOSECONDS

Rows = dict[str, Array]


class Trace:
    """Of the first replicate."""

    def __init__(self, step_time: int) -> None:
        self._step_time = step_time
        self._tables: dict[str, list[tuple[int, Rows]]] = {"trace": [], "frames": []}

    def add(self, stack: Stack, offset: int, checkpoint: int) -> None:
        self._tables["trace"].append((checkpoint, self._messages(stack, offset)))
        if stack.framing.table.in_windows:
            self._tables["frames"].append((checkpoint, self._frames(stack)))

    def add_lone(self, stack: Stack, steps: Array, first: Array, checkpoint: int) -> None:
        """`first` says which of the messages are of the first replicate."""
        rows = self._messages(stack, 0) | {"step": steps}
        self._tables["trace"].append((checkpoint, {k: v[first] for k, v in rows.items()}))

    def tables(self, checkpoint: int) -> Rows:
        """Their columns, named like trace.sent, in the order of sending."""
        columns: Rows = {}
        for table, parts in self._tables.items():
            early = [rows for first_checkpoint, rows in parts if first_checkpoint <= checkpoint]
            if table == "frames" and not early:
                continue
            names = (
                early[0] if early else ("sender", "receiver", "bytes", "sent", "arrived", "step")
            )
            rows = {n: np.concatenate([np.empty(0, int), *(e[n] for e in early)]) for n in names}
            end = rows["arrived" if table == "trace" else "ended"]
            order = np.lexsort((end, rows["receiver"], rows["sender"], rows["sent"]))
            columns |= {f"{table}.{name}": column[order] for name, column in rows.items()}
        return columns

    def _messages(self, stack: Stack, offset: int) -> Rows:
        route, active = stack.framing.route, stack.active[..., 0]
        turn, link = np.nonzero(active)
        arrived = np.where(stack.delivered, (stack.arrival + offset) / NANOSECONDS, np.nan)
        return {
            "sender": route.sender[link],
            "receiver": route.receiver[link],
            "bytes": stack.bytes_sent(stack.framing.table.link.header_bytes)[..., 0][active],
            "sent": (stack.start[..., 0][active] + offset) / NANOSECONDS,
            "arrived": arrived[..., 0][active],
            "step": stack.steps[turn] + offset // self._step_time,
        }

    def _frames(self, stack: Stack) -> Rows:
        framing, outcome = stack.framing, stack.outcomes()[..., 0]
        turn, frame, attempt, link = at = np.nonzero(outcome != UNSENT)
        start = np.broadcast_to(stack.transmission_starts[..., 0], outcome.shape)[at]
        waited_from = stack.attempts.waited_from[..., 0][at] if stack.attempts else start
        airtime = framing.airtime[frame, link, 0] * (outcome[at] != NO_ACCESS)
        return {
            "sender": framing.route.sender[link],
            "receiver": framing.route.receiver[link],
            "frame": frame,
            "attempt": attempt,
            "backoff_from": waited_from / NANOSECONDS,
            "sent": start / NANOSECONDS,
            "ended": (start + airtime) / NANOSECONDS,
            "outcome": outcome[at],
            "step": stack.steps[turn],
        }
