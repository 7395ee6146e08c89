"""The sizes past which a cell is refused, before any work."""

from simnet.engine.setup import Network, World
from simnet.estimation.packing import packed_size
from simnet.network.faults import MAX_SPELLS
from simnet.scenario.model import Scenario
from simnet.schema.errors import InputError
from simnet.schema.units import LONGEST_SECONDS

MAX_RECORDS = 2_000_000
#: Of all agents' sums, or all workers' rows, in one replicate. A run holds several such arrays.
MAX_SUMS_BYTES = 2 * 10**9


def check_limits(scenario: Scenario, world: World, network: Network) -> None:
    steps, agents, shape = world.steps, world.agents, world.source.theta.shape
    if steps * scenario.step_time > LONGEST_SECONDS:
        raise InputError(f"makes {steps:,} steps last over 100 years. Shorten it.", "step_time")
    if steps > MAX_RECORDS * world.record_every:
        raise InputError(f"gives over {MAX_RECORDS:,} records. Raise it.", "record_every")
    size = 8 * agents * packed_size(*shape)
    if size > MAX_SUMS_BYTES:
        raise InputError(
            f"the sums of {agents:,} agents would take {size / 1e9:,.1f} GB; the limit is "
            f"{MAX_SUMS_BYTES / 1e9:.0f} GB. Use fewer agents or features.",
            "data",
        )
    size = 8 * world.rows * sum(shape)
    if scenario.protocol.last_round() is not None and size > MAX_SUMS_BYTES:
        raise InputError(
            f"makes the workers' rows take {size / 1e9:,.1f} GB; the limit is "
            f"{MAX_SUMS_BYTES / 1e9:.0f} GB. Use fewer rows or workers.",
            "steps",
        )
    if network.faults and 4 * network.faults.spells(steps * scenario.step_time) > MAX_SPELLS:
        raise InputError(f"churn has over {MAX_SPELLS // 4:,} spells. Lengthen them.", "faults")
