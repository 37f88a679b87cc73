"""Reads, evaluates and draws the result files of fisherflow."""

from fisherflow.families import density
from fisherflow.figures import draw
from fisherflow.result import Result, ResultError, open_result
from fisherflow.sweep import sweep
from fisherflow.table import convergence_table
from fisherflow.tree import open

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
