"""One protocol a file, and the Agent interface they are written to. Importing registers them."""

from simnet.protocols import (
    aee,
    consensus,
    csl,
    diffusion_lms,
    diffusion_rls,
    gossip,
    innovations,
    newton,
    pooling,
    push_sum,
    residual,
    tracking,
    tree,
)

__all__ = [
    "aee",
    "consensus",
    "csl",
    "diffusion_lms",
    "diffusion_rls",
    "gossip",
    "innovations",
    "newton",
    "pooling",
    "push_sum",
    "residual",
    "tracking",
    "tree",
]
