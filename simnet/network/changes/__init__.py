"""Links that come and go, as a mask over time on a graph of candidates."""
