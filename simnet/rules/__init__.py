"""Rules that withstand a few lying neighbours. Importing registers them."""

from simnet.rules import clipped, fit, ios, trimmed  # noqa: F401
