"""One protocol a file, and the Agent interface they are written to. Importing registers them."""

from simnet.protocols import consensus, gossip, push_sum, tree

__all__ = ["consensus", "gossip", "push_sum", "tree"]
