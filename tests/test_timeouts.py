"""A timeout may shed slow links and agents, but not every message."""

import pytest
from support import final, refusal, small

import simnet

LOSSY = {"loss": 0.01}
SLOW = [{"agent": agent, "slow": 2} for agent in range(4)]


@pytest.mark.parametrize(
    ("link", "faults", "seconds", "cause"),
    [
        (LOSSY | {"latency": "50 ms"}, [], 0.05, "link.latency"),
        (LOSSY | {"bandwidth": 320}, [], 1, "link.bandwidth"),
        (LOSSY | {"preset": "lora", "medium": "dedicated"}, [], 0.102656, "link.spreading_factor"),
        (
            LOSSY | {"bandwidth": 320, "max_payload": 20, "duty_cycle": 0.5},
            [],
            2.5,
            "link.bandwidth and link.duty_cycle",
        ),
        (
            LOSSY | {"latency": 0.25, "max_payload": 20, "retries": 1},
            [],
            0.75,
            "link.latency and link.retries",
        ),
        ({}, SLOW, 2, "a fault's slow"),
    ],
)
def test_a_timeout_is_refused_just_when_no_message_can_meet_it(link, faults, seconds, cause):
    scenario = small(link=link | {"timeout": seconds}, faults=faults)
    assert final(scenario).delivered > 0
    words = refusal(scenario, set={"link.timeout": seconds - 1e-6})
    assert "link.timeout: is " in words
    assert f"takes {seconds:g} s because of {cause}, so" in words


def test_only_the_links_that_a_protocol_uses_count(tmp_path):
    (tmp_path / "g.csv").write_text("source,target,latency\n0,1,3\n0,2,2\n1,2,0.1\n")
    scenario = small(
        graph={"kind": "file", "path": tmp_path / "g.csv"}, link=LOSSY | {"timeout": 1}
    )
    assert 0 < final(scenario).delivered <= 16
    words = refusal(scenario | {"protocol": {"kind": "tree", "root": 0}})
    assert "takes 2 s because of the graph's latency" in words


def test_a_sweep_is_refused_at_the_value_that_drops_everything():
    scenario = small(link=LOSSY | {"latency": 1}, protocol="newton")
    with pytest.raises(simnet.InputError, match=r"^vary.*link\.timeout: is 0\.5 s"):
        simnet.sweep(scenario, vary={"link.timeout": [2, 0.5]})


@pytest.mark.parametrize(
    ("sections", "delivered"),
    [
        ({"link": {"timeout": 0.5}, "faults": SLOW[:1]}, 48),
        ({"link": {"loss": "100%", "latency": 1, "timeout": 1}}, 0),
        ({"link": {"latency": 1, "timeout": 0.1}}, 64),
        (
            {"link": LOSSY | {"latency": 1, "timeout": 0}, "protocol": {"kind": "tree", "stop": 0}},
            0,
        ),
    ],
)
def test_timeouts_that_shed_some_messages_or_do_not_apply_still_run(sections, delivered):
    assert final(small(**sections)).delivered == delivered


def test_gossip_has_no_deadlines():
    link = LOSSY | {"latency": 1, "timeout": 0.1}
    assert final(small(link=link, protocol="gossip")).delivered > 0
