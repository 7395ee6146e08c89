"""A third transport, which shows that an `Agent` needs no engine: threads that talk on sockets."""

import pickle
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.transport import Heard, Observer, Transport
from simnet.estimation.sums import Sums

TIMEOUT_SECONDS = 20


class SocketTransport(Transport):
    """One agent. It writes before it reads, so a message must fit in a socket's buffer."""

    def __init__(self, agent, replicates, writers, readers):
        super().__init__(slice(agent, agent + 1), slice(0, replicates))
        self._agent, self._writers, self._readers = agent, writers, readers

    def wait_for(self, step):
        yield from ()

    def open(self, route, layout, masked):
        self._links, self._layout = route.links, layout
        return route.hops_of[self._agent]

    def carry(self, hop, numbers, talks):
        yield from ()
        # Silence travels as a flag, so that nobody has to wait for a deadline.
        flag = np.ones((1, 1), bool) if talks is None else talks
        for link in self._links[hop.outgoing]:
            self._writers[link].sendall(pickle.dumps((self._layout, numbers, flag)))
        if not len(hop.listeners):
            return None
        letters = [pickle.load(self._readers[link]) for link in self._links[hop.incoming]]
        layouts, blocks, flags = zip(*letters, strict=True)
        self._layout = layouts[0]  # One who only relays learns it here.
        arrived = np.concatenate(np.broadcast_arrays(*flags))
        return Heard(self._layout, np.concatenate(blocks, axis=1), arrived)


class LastEstimates(Observer):
    """(outputs, features, agents, replicates), and NaN where nothing has been published."""

    def __init__(self, shape):
        self.estimates = np.full(shape, np.nan)

    def publish(self, by, name, value, where):
        if not name:
            theta = value.solve() if isinstance(value, Sums) else value
            np.copyto(self.estimates[..., *by.part], theta, where=where is None or where)

    def report(self, by, name, value, where, agents):
        pass

    def standard_errors(self, by, errors):
        pass


def run_on_sockets(experiment, replicates):
    """The agents' last estimates, from a thread for each agent and a socket pair for each link."""
    world, writers, readers = experiment.world, [], []
    observer = LastEstimates((*world.model.shape, world.agents, replicates))

    def live(agent):
        transport = SocketTransport(agent, replicates, writers, readers)
        stream = world.open(range(replicates))  # A stream is not safe to share among threads.
        for _ in Agent(experiment, stream, transport, observer).live():
            raise AssertionError("this transport blocks, and so has nothing to yield")

    with ExitStack() as stack:
        for _ in range(experiment.network.topology.links):
            writer, reader = map(stack.enter_context, socket.socketpair())
            writer.settimeout(TIMEOUT_SECONDS)
            reader.settimeout(TIMEOUT_SECONDS)
            writers.append(writer)
            readers.append(stack.enter_context(reader.makefile("rb")))
        with ThreadPoolExecutor(world.agents) as threads:
            list(threads.map(live, range(world.agents)))
    return observer.estimates
