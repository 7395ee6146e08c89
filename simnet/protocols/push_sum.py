import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.masks import where
from simnet.agent.transport import Process
from simnet.estimation.packing import positions
from simnet.protocols.parts.private import Private
from simnet.schema.base import Count

#: A share below this part of an agent's own sums is mostly the rounding error of the totals.
_FAINTEST = 1e-6


class PushSum(Private):
    """Ratio consensus with running totals (Hadjicostis, Vaidya and Domínguez-García).

    In each round an agent with d out-neighbours keeps z/(d + 1), adds as much to a running total,
    and sends that total. A receiver adds to its z how much each total has grown since it last
    heard it, so a later message repairs a lost one. Every z tends to a multiple of the network's
    sum, and the multiple cancels in α β⁺. No weights are needed, and links may be one-way.

    An agent that hears nothing keeps giving its z away, so it publishes the last z that had mass.
    """

    kind = "push_sum"
    one_way = True

    rounds: Count

    def run(self, agent: Agent) -> Process:
        diagonal = positions(agent.outputs, agent.features).diagonal()
        memory = self.memory(agent)
        share = 1 / (agent.out_degree + 1)
        # Without W, this is a guess at how many agents' sums a phase combines.
        reached = np.minimum(1 + self.rounds * agent.out_degree, agent.network_size)
        for step in self.phases(agent.steps):
            own = yield from memory.until(step)
            state = usable = own.packed
            given, faintest = np.zeros_like(state), _FAINTEST * np.abs(state[diagonal]).sum(axis=0)
            heard = agent.on_links(given)
            for _ in range(self.rounds):
                state = state * share
                given += state
                inbox = yield from agent.exchange(own.like(given))
                totals = inbox.value.packed
                latest = totals if agent.reliable else where(inbox.arrived, totals, heard)
                growth, heard = np.subtract(latest, heard, out=heard), latest
                state += agent.sum_over_links(growth)
                has_mass = np.abs(state[diagonal]).sum(axis=0) >= faintest
                usable = state if has_mass.all() else where(has_mass, state, usable)
            memory.publish(own.like(usable), lambda: 1 / reached)
