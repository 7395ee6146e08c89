"""Pure mathematics.

Arrays carry their batch axes last, usually (agents, replicates): Θ is (l, n, agents, replicates).
One NumPy call then handles one entry of thousands of tiny matrices, which is many times faster
than a LAPACK call for each.
"""
