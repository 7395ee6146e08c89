"""One protocol a file, and the Agent interface they are written to. Importing registers them."""

from simnet.protocols import aee, consensus, csl, gossip, newton, pooling, push_sum, tree

__all__ = ["aee", "consensus", "csl", "gossip", "newton", "pooling", "push_sum", "tree"]
