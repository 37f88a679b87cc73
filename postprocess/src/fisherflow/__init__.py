"""Reads, evaluates and draws the result files of fisherflow.

`result` is the one reader of files. `families`, `figures` and the exports work on what it reads,
and `labelled` presents the same as xarray objects.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fisherflow.result import Result, ResultError, open_result
from fisherflow.table import convergence_table

# Matplotlib and xarray each take three times as long to import as all the rest, so the functions
# that need them are imported on their first use.
_MODULE_OF = {
    "density": "fisherflow.labelled.density",
    "draw": "fisherflow.figures",
    "open": "fisherflow.labelled.tree",
    "sweep": "fisherflow.labelled.sweep",
}

if TYPE_CHECKING:
    from fisherflow.figures import draw
    from fisherflow.labelled.density import density
    from fisherflow.labelled.sweep import sweep
    from fisherflow.labelled.tree import open
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'fisherflow' has no attribute '{name}'")
        return getattr(import_module(_MODULE_OF[name]), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Result",
    "ResultError",
    "convergence_table",
    "density",
    "draw",
    "open",
    "open_result",
    "sweep",
]
