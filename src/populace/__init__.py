"""Learn what drives a crowd and predict what it does next."""

import lazy_loader

__version__ = "0.2.0"

# The names in `__init__.pyi` load on first use, so that `import populace` and `populace --help` do not pay for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
