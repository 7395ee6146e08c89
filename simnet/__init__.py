"""A discrete-event simulator for distributed estimation: error against communication."""

import lazy_loader

# The names in __init__.pyi load on first use, so that `simnet --help` need not wait for NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
