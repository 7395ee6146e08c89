"""Media that radios share, one a file. Importing a kind registers it."""

from simnet.network.media import aloha, csma, scheduled

__all__ = ["aloha", "csma", "scheduled"]
