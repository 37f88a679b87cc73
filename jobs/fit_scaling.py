"""Fits the model of docs/scaling.md to what scaling.sbatch measured, and predicts beyond it."""

import argparse
import csv
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

# The terms of each command's time, as functions of the ranks p and the size. A grid has m points on
# each of three axes and applies its operator about m times; `sample` has n paths.
TERMS: dict[str, dict[str, Callable[[int, int], float]]] = {
    "solve": {
        "1": lambda p, m: 1,
        "m^3/p": lambda p, m: m**3 / p,
        "m^4/p": lambda p, m: m**4 / p,
        "m (m^3/p)^(2/3) [p > 1]": lambda p, m: m * (m**3 / p) ** (2 / 3) * (p > 1),
    },
    "sample": {"n/p": lambda p, n: n / p, "n": lambda p, n: n},
}


@dataclass(frozen=True)
class Run:
    kind: str
    ranks: int
    size: int
    seconds: float


def read_runs(path: Path, command: str) -> list[Run]:
    with path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["command"] == command]
    return [Run(r["kind"], int(r["ranks"]), int(r["size"]), float(r["seconds"])) for r in rows]


def fit(command: str, runs: list[Run]) -> dict[str, float]:
    """The coefficients, none negative, that give the least squared relative error."""
    terms = TERMS[command]
    matrix = np.array([[f(r.ranks, r.size) / r.seconds for f in terms.values()] for r in runs])
    scales = np.where(matrix.any(axis=0), matrix.max(axis=0), 1)
    # There are so few terms that every choice of them can be tried.
    choices = itertools.product([0, 1], repeat=len(terms))
    ones = np.ones(len(runs))
    fits = [np.linalg.lstsq(matrix / scales * c, ones)[0] * c / scales for c in choices]
    best = min((x for x in fits if (x >= 0).all()), key=lambda x: np.linalg.norm(matrix @ x - 1))
    return dict(zip(terms, best.tolist(), strict=True))


def report(command: str, runs: list[Run]) -> None:
    model = fit(command, runs)

    def predict(ranks: int, size: int) -> float:
        return sum(value * TERMS[command][term](ranks, size) for term, value in model.items())

    base = next(run for run in runs if run.kind == "strong" and run.ranks == 1)
    print(f"{command}: seconds = " + " + ".join(f"{v:.2g} * {t}" for t, v in model.items() if v))
    print("  measured    ranks       size  seconds   model  efficiency")
    for run in runs:
        ideal = base.seconds / (run.ranks if run.kind == "strong" else 1)
        efficiency = "" if run.kind == "size" else f"{ideal / run.seconds:.0%}"
        print(
            f"  {run.kind:10}{run.ranks:7}{run.size:11}{run.seconds:9.3g}"
            f"{predict(run.ranks, run.size):8.3g}{efficiency:>12}"
        )
    most = max(run.ranks for run in runs)
    print("  predicted   ranks       size            model  efficiency")
    for ranks in (2 * most, 8 * most, 32 * most):
        grown = round(base.size * math.pow(ranks, 0.25 if command == "solve" else 1))
        for kind, size, ideal in (("strong", base.size, 1 / ranks), ("weak", grown, 1)):
            seconds = predict(ranks, size)
            efficiency = f"{ideal * predict(1, base.size) / seconds:.0%}"
            print(f"  {kind:10}{ranks:7}{size:11}{seconds:17.3g}{efficiency:>12}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="scaling.csv")
    table = parser.parse_args().table
    for command in TERMS:
        report(command, read_runs(table, command))


if __name__ == "__main__":
    main()
