"""Parts that are each valid, and cannot work together. Each refusal gives the reason."""

import numpy as np

from simnet.agent.protocol import Protocol, Rooted, Situation
from simnet.models.model import Model
from simnet.network.link import Link
from simnet.network.misconduct import Misconduct
from simnet.network.network import Network
from simnet.network.topology import Topology
from simnet.scenario.model import Scenario
from simnet.schema.errors import InputError


def check_protocol_fits(protocol: Protocol, model: Model, network: Network) -> None:
    """By its own check, and by what it declares."""
    protocol.check(Situation(model, network))
    if protocol.needs_symmetric_weights and not network.weights.symmetric:
        problem = f"{protocol.kind} needs the network's total, which only a symmetric W keeps."
        raise InputError(f"{problem} Use weights: metropolis.", "kind")
    if protocol.fits_rows and model.ages:
        raise InputError(f"{protocol.kind} fits a Θ that stays. Use kalman.", "kind")
    if model.source.has_offset and not protocol.fits_rows:
        raise InputError(f"{protocol.kind} does not see offsets. Use newton.", "kind")
    if protocol.needs_reliable_links and network.has_deadlines:
        raise InputError(f"{protocol.kind} needs {network.reliable_links}.", "kind")


def check_medium(link: Link, topology: Topology, protocol: Protocol) -> None:
    medium = link.medium
    if medium.windowed and not isinstance(link.hears, str) and topology.places is None:
        problem = "is a distance, and the graph has no positions in metres or degrees."
        raise InputError(f"{problem} Use neighbours or all.", "link", "hears")
    if medium.contended and not protocol.in_step:
        raise InputError(
            f"{protocol.kind} does not talk in rounds, so it has no windows, which {medium.kind} "
            "needs. Set link.medium to scheduled or dedicated.",
            *("link", "medium"),
        )
    own = topology.link_values.get("bandwidth", np.full(1, np.nan))
    if medium.contended and not (link.bandwidth or link.spreading_factor) and np.isnan(own).any():
        problem = f"is missing. On {medium.kind} frames must take time, so give it, or a preset."
        raise InputError(problem, "link", "bandwidth")


def check_misconduct(misconduct: Misconduct, model: Model, protocol: Protocol) -> None:
    if model.source.standard_error is not None or model.source.measures:
        problem = "a table's truth is the fit of all its rows, so no agent can be left out of it."
        raise InputError(f"{problem} Lies and faulty sensors need synthetic data.")
    if protocol.fits_rows or not model.has_sums:
        raise InputError("lies and faulty sensors need a streaming protocol, on linear data.")
    if misconduct.lies and (isinstance(protocol, Rooted) or not protocol.in_step):
        problem = f"lies reach only protocols that exchange or mix, and {protocol.kind} does not."
        raise InputError(f"{problem} Use consensus.")
    if model.ages and any(fault.stuck or fault.offset for _, fault in misconduct.sensors):
        raise InputError("a state space's measurements are whitened. Use gain, or stuck: 0.")


def check_changes(scenario: Scenario) -> None:
    protocol, link = scenario.protocol, scenario.link
    if isinstance(protocol, Rooted) or not protocol.in_step:
        raise InputError(f"{protocol.kind} needs links that stay. Use consensus or tracking.")
    changes = scenario.graph.changes
    if changes and changes.announces_degrees and str(scenario.weights) != "metropolis":
        raise InputError(f"{changes.kind} finds Metropolis weights as it goes. Remove weights.")
    if link.broadcast or link.medium.kind != "dedicated" or link.spends_energy:
        raise InputError("need dedicated links, with no broadcast or radio. Use faults instead.")
