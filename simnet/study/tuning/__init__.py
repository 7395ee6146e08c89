"""`simnet tune`: from a target to the cheapest protocol and setting."""
