"""A user's own protocol on `send` and `receive`, with the messages of `rivals.simpy_gossip`."""

import numpy as np

import simnet


class Halving(simnet.Protocol):
    kind = "halving"
    branches = random = True

    def run(self, agent):
        counted = yield from agent.observe_until(0)
        state, tick = counted.packed, agent.rng.exponential()
        while True:
            letter = yield from agent.receive(until=tick if tick < agent.steps else None)
            if letter is None:
                own = yield from agent.observe_until(agent.current_step)
                state, counted = (state + own.packed - counted.packed) / 2, own
                other = agent.neighbours[int(agent.rng.random() * len(agent.neighbours))]
                agent.send(other, (state, CALL))
                tick += agent.rng.exponential()
                continue
            half, is_call = letter.value
            if is_call.item():
                state = state / 2
                agent.send(letter.sender, (state, REPLY))
            state = state + half
            if not is_call.item():
                agent.publish(counted.like(state))


CALL, REPLY = np.ones((1, 1)), np.zeros((1, 1))
