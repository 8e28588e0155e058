"""Find a song from a hum, and exact DTW neighbours of any time series."""

import lazy_loader

__version__ = "0.2.0"

# Each name in __init__.pyi is imported on first use, so a program loads only what it needs.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    globals()[name] = _load(name)  # Kept, since loading takes as long as a short `ldtw`.
    return globals()[name]
