"""Runs a protocol under simpy, on either engine, and records error against traffic."""
