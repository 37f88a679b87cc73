"""Reads and draws the result files of fisherflow."""

from fisherflow.figures import draw
from fisherflow.result import Result, ResultError, open_result

__all__ = ["Result", "ResultError", "draw", "open_result"]
