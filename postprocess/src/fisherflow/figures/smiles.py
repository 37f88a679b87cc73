from fisherflow.figures.style import Panel
from fisherflow.result import Result, ResultError


def panels(result: Result, time: float | None) -> list[Panel]:
    raise ResultError(f"this version does not draw {result.command}")
