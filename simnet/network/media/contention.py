"""One window in which frames compete, event by event. docs/radios.md numbers the rules."""

from typing import Annotated, NamedTuple

import numpy as np

from simnet.network.channel import ACK, ANSWERED, COLLIDED, FRAME, HEARD, LOST, NO_ACCESS
from simnet.schema.base import Array
from simnet.schema.kernels import In1, In3, Indices, Out3, kernel
from simnet.schema.randomness import next_uniform
from simnet.schema.units import NEVER

#: What an agent does next. It has one radio, and so one timer.
_CHECK, _END, _END_ACK, _BEGIN, _GIVE_UP, _START, _START_ACK = range(7)
_IDLE = NEVER // 4 - 1
#: A receiver locks on to a frame that starts with at most so many others on the air.
_MOST_OTHERS = 3
_NOBODY = -1

_Masks = Annotated[Array, "boolean", 2, True]
_Times = Annotated[Array, "int64", 4, False]


class Rules(NamedTuple):
    """Times are nanoseconds. Without a `check`, agents send blindly."""

    window: int
    stagger: int
    shared: int
    acknowledged: int
    #: Beyond the acknowledgement's own airtime.
    ack_wait: int = 1
    #: A retry waits for a uniform time within this.
    retry_spread: int = 0
    turnaround: int = 0
    check: int = 0
    backoff_unit: int = 0
    min_exponent: int = 0
    max_exponent: int = 0
    max_backoffs: int = 0


@kernel
def contend(
    rules: Indices,
    duty_cycle: float,
    harm: In1,
    first_hearer: Indices,
    hearers: Indices,
    first_queued: Indices,
    queue: Indices,
    receiver: Indices,
    airtime: Annotated[Array, "int64", 2, True],
    ack_airtime: Indices,
    spacing: Indices,
    talks: _Masks,
    works: _Masks,
    next_risk: In3,
    risk: Out3,
    keys: Annotated[Array, "uint64", 1, True],
    rested: Annotated[Array, "int64", 2, False],
    outcome: Annotated[Array, "int8", 4, False],
    waited_from: _Times,
    start: _Times,
) -> None:
    """Fills in the last three, which are (frames, attempts, links, replicates).

    Times count from the window's opening. `harm[k]` is −log of the chance to survive a nanosecond
    with k interferers. `risk` (ways, links, replicates) is that of each link's next frame and next
    acknowledgement, and `rested` says when the duty cycle lets each agent send; both are kept up.
    """
    window, stagger, shared, acknowledged, ack_wait, retry_spread = rules[:6]
    turnaround, check, backoff_unit, min_exponent, max_exponent, max_backoffs = rules[6:]
    (frames, attempts, _, replicates), agents = outcome.shape, len(rested)
    # As a sender: its place in its queue, and its progress with that message.
    place, frame, attempt, backoffs, ready = np.zeros((5, agents), np.int64)
    # Whose frame it is acknowledging, and on which link.
    asker, asked_on = np.zeros((2, agents), np.int64)
    # As a receiver: how many it hears, whose frame it has locked on to, and since when that held.
    on_air, locked, since, deaf_until, decoded = np.zeros((5, agents), np.int64)
    damage, chance, state = np.zeros(agents), np.zeros(agents + 1), np.zeros(1, np.uint64)
    # The timers, and a tournament among them whose winner is at 1. Empty leaves are `agents`.
    due, event = np.zeros((2, agents + 1), np.int64)
    leaves = 2
    while leaves < agents:
        leaves *= 2
    winner = np.zeros(2 * leaves, np.int64)

    def set_timer(agent: int, time: int, what: int) -> None:
        """Rule 9: at one instant checks come first, then ends, then starts in random order."""
        event[agent], due[agent] = what, 4 * min(time, _IDLE) + (what > _CHECK) + (what > _END_ACK)
        if what >= _START:
            chance[agent] = next_uniform(state)
        node = leaves + agent
        while node > 1:
            a, b = winner[node], winner[node ^ 1]
            node //= 2
            is_first = due[a] < due[b] or (due[a] == due[b] and chance[a] <= chance[b])
            winner[node] = a if is_first else b

    def end_of_message(agent: int) -> int:
        return first_queued[agent + 1] if shared else place[agent] + 1

    def next_frame(agent: int) -> None:
        attempt[agent], frame[agent] = 0, (frame[agent] + 1) % frames
        if frame[agent] == 0:
            place[agent] = end_of_message(agent)

    def no_answer(agent: int, now: int) -> None:
        attempt[agent] += 1
        if attempt[agent] == attempts:
            next_frame(agent)
        else:
            ready[agent] = now + int(retry_spread * next_uniform(state))

    def note(agent: int, now: int, result: int, r: int) -> None:
        for link in queue[place[agent] : end_of_message(agent)]:
            at = frame[agent], attempt[agent], link, r
            outcome[at], waited_from[at], start[at] = result, ready[agent], now

    def passes(way: int, link: int, r: int) -> bool:
        lost = risk[way, link, r] > 0 and next_uniform(state) < risk[way, link, r]
        risk[way, link, r] = next_risk[way, int(lost), link]
        return not lost

    def change_the_air(agent: int, now: int, begins: bool, serial: int) -> None:
        """Rules 4 and 5, for all who hear this agent. Those who got its frame have its `serial`."""
        for other in hearers[first_hearer[agent] : first_hearer[agent + 1]]:
            if locked[other] != _NOBODY:
                damage[other] += (now - since[other]) * harm[min(on_air[other], len(harm)) - 1]
            elif begins and now >= deaf_until[other] and on_air[other] <= _MOST_OTHERS:
                locked[other], damage[other] = agent, 0.0
            since[other] = now
            on_air[other] += 1 if begins else -1
            if locked[other] == agent and not begins:
                locked[other] = _NOBODY
                if damage[other] == 0 or next_uniform(state) < np.exp(-damage[other]):
                    decoded[other] = serial

    for r in range(replicates):
        state[0], serial, chance[:] = keys[r], 0, 0.0  # No replicate breaks another's ties.
        due[:], locked[:], deaf_until[:], decoded[:], winner[:] = 4 * _IDLE, _NOBODY, 0, 0, agents
        winner[leaves : leaves + agents] = np.arange(agents)
        place[:], frame[:], attempt[:] = first_queued[:-1], 0, 0
        for agent in range(agents):
            ready[agent] = int(stagger * next_uniform(state))
            if place[agent] < first_queued[agent + 1] and not talks[queue[place[agent]], r]:
                place[agent] = first_queued[agent + 1]
            set_timer(agent, max(ready[agent], rested[agent, r]), _BEGIN)

        while due[winner[1]] < 4 * _IDLE:
            agent = winner[1]
            now, what, serial = due[agent] // 4, event[agent], serial + 1
            is_done = place[agent] == first_queued[agent + 1]
            own = 0 if is_done else queue[place[agent]]
            # Unless the event says otherwise, the agent then turns to its queue.
            time, following = now, _BEGIN
            if what == _BEGIN and is_done:
                time = _IDLE
            elif what == _BEGIN:
                backoffs[agent], ready[agent], following = 0, now, _CHECK if check else _START
            elif what == _CHECK and on_air[agent] == 0:  # Rule 3.
                deaf_until[agent], time, following = NEVER, now + turnaround, _START
            elif what == _CHECK and backoffs[agent] < max_backoffs:  # Rule 2.
                backoffs[agent], following = backoffs[agent] + 1, _CHECK
            elif what == _CHECK:
                note(agent, now, NO_ACCESS, r)
                next_frame(agent)
            elif what == _GIVE_UP:
                no_answer(agent, now)
            elif what >= _START:
                length = (
                    airtime[frame[agent], own] if what == _START else ack_airtime[asked_on[agent]]
                )
                if (
                    what == _START
                    and now + length + acknowledged * (ack_airtime[own] + ack_wait) > window
                ):
                    place[agent], deaf_until[agent] = first_queued[agent + 1], now
                else:
                    time, following = now + length, _END if what == _START else _END_ACK
                    locked[agent], deaf_until[agent] = _NOBODY, time + turnaround
                    if duty_cycle < 1:
                        rested[agent, r] = max(rested[agent, r], now) + int(length / duty_cycle)
                    if what == _START:
                        note(agent, now, COLLIDED, r)
                    change_the_air(agent, now, True, serial)
            else:
                change_the_air(agent, now, False, serial)

            if what == _END:
                for link in queue[place[agent] : end_of_message(agent)]:
                    other, at = receiver[link], (frame[agent], attempt[agent], link, r)
                    if not (passes(FRAME, link, r) and works[link, r]):
                        outcome[at] = LOST
                    elif decoded[other] == serial and not (
                        acknowledged and rested[other, r] <= window
                    ):
                        outcome[at] = HEARD
                    elif decoded[other] == serial:  # Rules 6 and 7.
                        outcome[at], asker[other], asked_on[other] = ANSWERED, agent, link
                        if event[other] == _GIVE_UP:
                            no_answer(other, now)
                        deaf_until[other] = NEVER
                        set_timer(other, now + turnaround, _START_ACK)
                if acknowledged:
                    time, following = now + ack_airtime[own] + ack_wait, _GIVE_UP
                else:
                    ready[agent] = now + spacing[frame[agent]]  # Rule 8.
                    next_frame(agent)
            elif what == _END_ACK:
                other = asker[agent]
                if (
                    passes(ACK, asked_on[agent], r)
                    and decoded[other] == serial
                    and event[other] == _GIVE_UP
                ):
                    ready[other] = now + spacing[frame[other]]
                    next_frame(other)
                    set_timer(other, max(ready[other], rested[other, r]), _BEGIN)

            if following == _CHECK:
                choices = 1 << min(min_exponent + backoffs[agent], max_exponent)
                time = now + int(choices * next_uniform(state)) * backoff_unit + check
            elif following == _BEGIN:
                time = max(time, ready[agent], rested[agent, r])
            set_timer(agent, time, following)
