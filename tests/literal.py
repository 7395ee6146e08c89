"""The oracle: a literal simpy model, with a Resource for each link and a timer for each message.

It follows docs/network.md sentence by sentence, and shares with the product only the samples, the
graph, and the random number at each position.
"""

import csv
import math
from collections import Counter, defaultdict

import numpy as np
import simpy
from support import cell_of, dense_weights

from simnet.network.channel import ACK, DELAY, FRAME, position
from simnet.schema.randomness import Purpose, stream_keys, uniform


def ns(seconds):
    return round(seconds * 1e9)


def own_values(graph):
    """Each one-way link's own values, from an edge list with a row for each."""
    if graph["kind"] != "file":
        return {}
    with open(graph["path"]) as file:
        return {
            (int(row.pop("source")), int(row.pop("target"))): {
                key: float(text) for key, text in row.items() if text
            }
            for row in csv.DictReader(file)
        }


class Literal:
    def __init__(self, scenario):
        cell = cell_of(scenario)
        self.scenario, self.link = cell.scenario, cell.scenario.link
        self.topology, self.tree = cell.network.topology, cell.network.tree
        self.weights = dense_weights(cell)
        samples = cell.world.source.open(range(1))(range(1, cell.world.steps + 1))
        self.x, self.y = samples.x[..., 0], samples.y[..., 0]
        self.env = simpy.Environment()
        pairs = list(
            zip(self.topology.sender.tolist(), self.topology.receiver.tolist(), strict=True)
        )
        self.number = {pair: i for i, pair in enumerate(pairs)}
        self.keys = stream_keys(self.scenario.seed, Purpose.LINKS, len(pairs), range(1))
        self.transmitters = defaultdict(lambda: simpy.Resource(self.env))
        self.mail = defaultdict(self.env.event)
        self.own = own_values(scenario["graph"])
        self.outages = [fault for fault in self.scenario.faults if fault.slow is None]
        self.slow = {int(fault.agent): fault.slow for fault in self.scenario.faults if fault.slow}
        lossy = any(self.value(pair, "loss") for pair in pairs)
        self.has_deadlines = lossy or bool(self.scenario.faults)
        self.ack_bytes = (
            self.link.header_bytes if self.link.ack_bytes is None else self.link.ack_bytes
        )
        self.lost_last, self.bytes_sent, self.joules = {}, Counter(), Counter()
        self.totals, self.charges, self.trace, self.published = Counter(), [], [], defaultdict(list)
        for agent in range(self.topology.agents):
            self.env.process(self.agent(agent))
        self.env.run()

    def out(self, subject, time):
        return any(
            subject in (fault.agent and int(fault.agent), fault.link and set(map(int, fault.link)))
            and ns(fault.start) <= time < (math.inf if fault.until is None else ns(fault.until))
            for fault in self.outages
        )

    def value(self, pair, key):
        return self.own.get(pair, {}).get(key, getattr(self.link, key))

    def links_from(self, sender):
        return [pair for pair in self.number if pair[0] == sender]

    def airtime(self, pair, size):
        served = self.links_from(pair[0]) if self.link.broadcast else [pair]
        return ns(8 * size / min(self.value(each, "bandwidth") or math.inf for each in served))

    def travel_time(self, pair):
        return ns(self.value(pair, "latency")) + ns(self.slow.get(pair[0], 0))

    def frames(self, size):
        most = self.link.max_payload or size
        return [min(most, size - done) + self.link.header_bytes for done in range(0, size, most)]

    def slot(self, pair, frame, attempts):
        airtime = self.airtime(pair, frame)
        waiting = 2 * ns(self.value(pair, "latency")) + self.airtime(pair, self.ack_bytes)
        share = self.link.duty_cycle / (1 if self.link.broadcast else len(self.links_from(pair[0])))
        rested = round(airtime / share) if self.link.duty_cycle < 1 else 0
        return max(airtime + (waiting if attempts > 1 else 0), rested)

    def timeout(self, pairs, size, attempts):
        if self.link.timeout is not None:
            return ns(self.link.timeout)
        return 7 * ns(self.link.jitter) + max(
            attempts * sum(self.slot(pair, frame, attempts) for frame in self.frames(size))
            + self.travel_time(pair)
            for pair in pairs
        )

    def charge(self, sender, hearers, size):
        self.charges.append((self.env.now, size))
        self.bytes_sent[sender] += size
        self.joules[sender] += size * self.link.joules_per_byte_sent
        for hearer in hearers:
            self.joules[hearer] += size * self.link.joules_per_byte_received

    def draw(self, pair, *at):
        return uniform(self.keys[self.number[pair]], position(*at)).item()

    def passes(self, pair, message, frame, attempt, way):
        loss = self.value(pair[::-1] if way == ACK else pair, "loss")
        burst, last = self.link.burst, self.lost_last.get((pair, way))
        if burst and last is not None:
            loss = 1 - 1 / burst if last else loss / (burst * (1 - loss))
        self.lost_last[pair, way] = self.draw(pair, message, frame, attempt, way) < loss
        return not self.lost_last[pair, way]

    def chances(self, pair, message, size, attempts):
        """For each frame, whether each try is heard. Drawn even if an outage makes it moot."""
        frames = []
        for frame in range(len(self.frames(size))):
            frames.append([])
            for attempt in range(attempts):
                frames[-1].append(self.passes(pair, message, frame, attempt, FRAME))
                if (
                    frames[-1][-1]
                    and attempts > 1
                    and self.passes(pair, message, frame, attempt, ACK)
                ):
                    break
        return frames

    def send(self, sender, receivers, message, value, size, deadline, shared):
        attempts = 1 if shared else self.link.retries + 1
        for group in [receivers] if shared and receivers else [[each] for each in receivers]:
            tries = {each: self.chances((sender, each), message, size, attempts) for each in group}
            if value is not None:
                self.env.process(
                    self.transmit(sender, tries, message, value, size, deadline, attempts)
                )

    def transmit(self, sender, tries, message, value, size, deadline, attempts):
        queue = sender if self.link.broadcast else (sender, *tries)
        with self.transmitters[queue].request() as turn:
            yield turn
            start = self.env.now
            if self.out(sender, start):
                return
            self.totals["messages"] += 1
            for receiver in tries:
                if self.out(receiver, start) or self.out({sender, receiver}, start):
                    tries[receiver] = [[False] * attempts for _ in self.frames(size)]
            landings = {receiver: defaultdict(lambda: math.inf) for receiver in tries}
            first, spent = next(iter(tries)), 0
            for frame, length in enumerate(self.frames(size)):
                for attempt in range(len(tries[first][frame])):
                    hearers = [each for each in tries if tries[each][frame][attempt]]
                    self.charge(sender, hearers, length)
                    self.joules[sender] += self.link.joules_per_frame
                    self.totals["frames"] += 1
                    spent += length
                    for receiver in hearers:
                        # The sender listens to an acknowledgement, even to one that is lost.
                        self.charge(receiver, [sender], self.ack_bytes * (attempts > 1))
                        pair = sender, receiver
                        chance = self.draw(pair, message, frame, 0, DELAY)
                        jitter = round(-ns(self.link.jitter) * math.log(1 - chance))
                        flight = self.airtime(pair, length) + self.travel_time(pair) + jitter
                        lands = self.env.now + flight
                        landings[receiver].setdefault(frame, lands)
                        if (
                            len(landings[receiver]) == len(self.frames(size))
                            and landings[receiver][frame] == lands
                        ):
                            whole = max(landings[receiver].values())
                            if (
                                whole <= deadline
                                and not self.mail[message, sender, receiver].triggered
                            ):
                                self.env.process(
                                    self.travel(message, sender, receiver, value, whole)
                                )
                    yield self.env.timeout(self.slot((sender, first), length, attempts))
        for receiver, times in landings.items():
            whole = max(times[frame] for frame in range(len(self.frames(size))))
            in_time = whole <= deadline and whole < math.inf
            self.totals["delivered" if in_time else "dropped"] += 1
            self.trace.append((start, sender, receiver, whole if in_time else -1, spent))

    def travel(self, message, sender, receiver, value, lands):
        yield self.env.timeout(lands - self.env.now)
        if not self.mail[message, sender, receiver].triggered:
            self.mail[message, sender, receiver].succeed(value)

    def receive(self, receiver, senders, message, deadline, turn):
        letters = {sender: self.mail[message, sender, receiver] for sender in senders}
        waiting = self.env.all_of(letters.values())
        if deadline < math.inf and senders:
            waiting |= self.env.timeout(deadline - self.env.now)
        yield waiting
        # A message that lands on the deadline itself is in time, so let this instant play out,
        # and for longer in later turns, which may all fall on one instant.
        for _ in range(0 if all(each.triggered for each in letters.values()) else 20 * 2**turn):
            yield self.env.timeout(0)
        return {sender: letter.value for sender, letter in letters.items() if letter.triggered}

    def sums(self, agent, step):
        step_time = ns(self.scenario.step_time)
        taken = [t for t in range(step) if not self.out(agent, (t + 1) * step_time)]
        x, y = self.x[taken, :, agent], self.y[taken, :, agent]
        return np.hstack([x.T @ x, x.T @ y])

    def agent(self, me):
        protocol, link = self.scenario.protocol, self.link
        n, outputs = self.x.shape[1], self.y.shape[1]
        size, message, deadline = 8 * (outputs * n + n * (n + 1) // 2), 0, 0
        plain, shared = link.retries + 1, 1 if link.broadcast else link.retries + 1
        unless_reliable = 0 if self.has_deadlines else math.inf
        for step in range(protocol.period, self.scenario.steps + 1, protocol.period):
            due = step * ns(self.scenario.step_time)
            yield self.env.timeout(max(0, due - self.env.now))
            state, deadline = self.sums(me, step), max(deadline, due) + unless_reliable
            if protocol.kind == "consensus":
                neighbours = [b for a, b in self.number if a == me]
                for turn in range(protocol.rounds):
                    deadline += self.timeout(self.number, size, shared)
                    self.send(me, neighbours, message, state, size, deadline, link.broadcast)
                    heard = yield from self.receive(me, neighbours, message, deadline, turn)
                    state = state + sum(self.weights[me, j] * (z - state) for j, z in heard.items())
                    message += 1
            else:
                depth, height = self.tree.depth[me].item(), self.tree.height
                parent = [self.tree.parent[me].item()] if depth else []
                children = np.flatnonzero(self.tree.parent == me).tolist()
                up, down = size + 8 * self.has_deadlines, 8 * outputs * n
                upward = [pair for pair in self.number if self.tree.parent[pair[0]] == pair[1]]
                wait = self.timeout(upward, up, plain)
                heard = yield from self.receive(
                    me, children, message, deadline + (height - depth) * wait, height - depth
                )
                state = state + sum(heard.values())
                self.send(
                    me, parent, message, state, up, deadline + (height - depth + 1) * wait, False
                )
                deadline += height * wait
                wait = self.timeout([pair[::-1] for pair in upward], down, shared)
                heard = yield from self.receive(
                    me, parent, message + 1, deadline + depth * wait, height + depth
                )
                state = heard.get(parent[0]) if parent else state
                self.send(
                    me,
                    children,
                    message + 1,
                    state,
                    down,
                    deadline + (depth + 1) * wait,
                    link.broadcast,
                )
                deadline, message = deadline + height * wait, message + 2
            if state is not None and not self.out(me, self.env.now):
                self.published[me].append((self.env.now, state))

    def estimates(self, step, before):
        rows = []
        for agent in range(self.topology.agents):
            held = [state for time, state in self.published[agent] if time < before]
            state = held[-1] if held else self.sums(agent, step)
            rows.append((np.linalg.pinv(state[:, : len(state)], 1e-12) @ state[:, len(state) :]).T)
        return np.array(rows)
