"""`tune` against exhaustive grids. Usage: python tuning.py [WORD ...], for only such rows.

A grid's winner is chosen on the replicates that score it, so it may be merely lucky. The fairer
rival is its cheapest cell that also meets the target on average over ten new seeds.
"""

import sys
import time

import numpy as np
import yaml

import simnet


def linear(theta, **keys):
    return {"kind": "linear", "theta": theta, **keys}


#: The scenario, the question, and the protocols.
CASES = {
    "grid, average error": (
        {"graph": {"kind": "grid", "agents": 16}, "data": linear([0.83, -1.37, 0.41])},
        {"metric": "average_error", "target": 0.034},
        ["consensus", "tree"],
    ),
    "path, final mse": (
        {"graph": {"kind": "path", "agents": 8}, "data": linear([[2.3, 0.7], [-1.1, 0.9]])},
        {"metric": "mse", "target": 0.0016},
        ["consensus", "tracking"],
    ),
    "loss, joules": (
        {
            "graph": {"kind": "ring", "agents": 8},
            "link": {"preset": "ieee802154", "medium": "dedicated", "retries": 0, "loss": 0.1},
            "data": linear([1.21, -0.63]),
        },
        {"metric": "average_error", "target": 0.04, "minimize": "joules"},
        ["tracking", "tree"],
    ),
    "drift": (
        {"graph": {"kind": "star", "agents": 7}, "data": linear([0.57, 1.43], drift=0.01)},
        {"metric": "average_error", "target": 0.125},
        ["tree"],
    ),
    "unlike agents, ratio": (
        {
            "graph": {"kind": "ring", "agents": 9},
            "data": linear(
                [0.9, -0.35, 1.7], sigma_x={"kind": "one_feature", "low": 0.3, "high": 1}
            ),
        },
        {"metric": "pooled_ratio", "target": 1.5},
        ["tracking", "diffusion_rls"],
    ),
}
STEPS = 600
ONCE = {"kind": "tree", "period": 20_000}


def grids(kinds, drifts):
    even = {"protocol.period": [10, 15, 20, 25, 30, 40, 50, 60, 100, 150, 200, 300, 600]}
    growing = {
        "protocol.start": [30, 60, 100],
        "protocol.growth": [1.1, 1.2, 1.35, 1.5, 1.75, 2, 3],
    }
    codecs = [{"kind": "shared_exponent", "bits": bits} for bits in (6, 8, 9, 10, 11, 12, 14, 16)]
    shared = {"protocol.codec": codecs, "protocol.stop": [300, 400, 500, STEPS]}
    if drifts:
        shared["protocol.stop"] = [500, STEPS]
        shared["protocol.forgetting"] = [0.8, 0.9, 0.93, 0.95, 0.965, 0.975, 0.985, 0.995]
    for kind in kinds:
        own = {} if kind == "tree" else {"protocol.rounds": [1, 2, 3, 4, 6, 8, 12]}
        if kind == "consensus":
            own["protocol.chebyshev"] = [False, True]
        for schedule in (even, growing):
            yield {"protocol": [{"kind": kind}], **schedule, **shared, **own}


def timed(twin, *arguments, **options):
    began = time.process_time()
    return twin(*arguments, jobs=1, plots=False, **options), time.process_time() - began


def on_new_seeds(scenario, protocols, question):
    """The metric over the target, by protocol and seed."""
    sweep = {"protocol": protocols, "seed": list(range(1, 11))}
    summary = simnet.sweep(scenario | {"sweep": sweep}, jobs=1, plots=False).summary
    return summary[question["metric"]].to_numpy().reshape(-1, 10) / question["target"]


def protocol_of(row):
    keys = {
        key.removeprefix("protocol."): value
        for key, value in row.filter(like="protocol.").dropna().items()
    }
    codec = {"kind": "shared_exponent", "bits": keys["codec"].partition("=")[2]}
    return keys | {"kind": row.protocol, "codec": codec}


def main():
    timed(
        simnet.run, {"steps": 20_000, "protocol": ONCE, **CASES["grid, average error"][0]}
    )  # Loads the kernels.
    print("| Case | Cells | Time | Cost: to its winner | To its best that holds | New seeds |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (sections, question, kinds) in CASES.items():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        scenario = {"steps": STEPS, "replicates": 100, "record_every": STEPS, **sections}
        tuned, quick = timed(simnet.tune, scenario, protocols=kinds, **question)
        sweep = list(grids(kinds, "drift" in sections["data"]))
        swept, slow = timed(simnet.sweep, scenario | {"sweep": sweep}, **question)
        cost, summary = question.get("minimize", "bytes"), swept.summary
        meeting = summary[summary[question["metric"]] <= question["target"]]
        cheapest = meeting.sort_values([cost, question["metric"]]).head(40)
        rivals = [protocol_of(row) for _, row in cheapest.iterrows()]
        own, *others = on_new_seeds(
            scenario, [yaml.safe_load(tuned.tuned)["protocol"], *rivals], question
        )
        holding = cheapest[np.mean(others, axis=1) <= 1][cost].min()
        costs = f"{tuned.best[cost] / swept.best[cost]:.2f} | {tuned.best[cost] / holding:.2f}"
        check = f"{own.mean():.2f} of the target; {np.sum(own <= 1)} of 10 meet it"
        print(f"| {name} | {len(summary):,} | {quick / slow:.3f} | {costs} | {check} |", flush=True)


if __name__ == "__main__":
    main()
