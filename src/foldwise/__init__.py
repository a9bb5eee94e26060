"""tidymodels' grammar for Python, on polars."""

import importlib
import pkgutil

from foldwise import datasets

__all__ = ["datasets"]

for _found in pkgutil.walk_packages(__path__, "foldwise."):
    if not _found.name.startswith("foldwise.datasets") and "._" not in _found.name:
        _module = importlib.import_module(_found.name)
        for _name in getattr(_module, "__all__", ()):
            globals()[_name] = getattr(_module, _name)
            __all__ += [_name]
