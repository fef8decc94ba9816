"""Social capital games (thesis, chapter 4): grow a network from its members' motives, or infer them from its links."""

import lazy_loader

# The names in `__init__.pyi` load on first use: most calls need neither Polars nor PettingZoo.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "NetworkEnv"]
