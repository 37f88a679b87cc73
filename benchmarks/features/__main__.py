"""Times every feature beside its reference, and its growth at ten times the usual size."""

import argparse
import importlib
import math
import sys
import tempfile
from pathlib import Path

from harness import Bench, BenchmarkFailure, Comparison, Growth, Row

FOLDER = Path(__file__).parent
AREAS = sorted(path.stem for path in FOLDER.glob("*.py") if "\ndef measure(" in path.read_text())
# The least time above start-up that counts as more than noise.
RESOLUTION_SECONDS = 0.005


def figure(value: float) -> str:
    if math.isnan(value):
        return ""
    return f"{value:.0f}" if value >= 10 else f"{value:#.2g}"


def comparison_cells(row: Comparison) -> list[str]:
    ours = row.ours
    return [
        row.feature,
        row.size,
        *map(figure, (1e3 * ours.seconds, 1e3 * ours.compute, ours.megabytes)),
        row.reference,
        *map(figure, (1e3 * row.reference_seconds, row.gap)),
    ]


def growth_cells(row: Growth) -> list[str]:
    usual, tenfold = (
        max(cost.seconds - cost.start_up, RESOLUTION_SECONDS) for cost in (row.usual, row.tenfold)
    )
    numbers = 1e3 * usual, tenfold / usual, row.needed, row.usual.megabytes, row.tenfold.megabytes
    return [row.feature, row.quantity, *map(figure, numbers)]


def print_table(header: list[str], rows: list[list[str]]) -> None:
    """In Markdown, with its columns aligned."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print()
    for cells in (header, ["-" * width for width in widths], *rows):
        print("| " + " | ".join(map(str.ljust, cells, widths)) + " |")


def print_tables(rows: list[Row]) -> None:
    print_table(
        ["Feature", "Input", "ms", "Computing", "MB", "Reference", "Its ms", "Gap"],
        [comparison_cells(row) for row in rows if isinstance(row, Comparison)],
    )
    print_table(
        ["Feature", "Ten times the", "Usual ms", "Time grows", "Work grows", "MB", "Then MB"],
        [growth_cells(row) for row in rows if isinstance(row, Growth)],
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the path of fisherflow")
    parser.add_argument("areas", nargs="*", help=f"by default all of: {', '.join(AREAS)}")
    parser.add_argument("--processor-time", action="store_true", help="for a busy machine")
    arguments = parser.parse_args()
    if unknown := set(arguments.areas) - set(AREAS):
        parser.error(f"no area {', '.join(sorted(unknown))}; there are {', '.join(AREAS)}")

    rows: list[Row] = []
    status = 0
    for area in arguments.areas or AREAS:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(arguments.program.resolve(), Path(folder), arguments.processor_time)
            try:
                for row in importlib.import_module(area).measure(bench):
                    print(f"{area}: {row.feature}", file=sys.stderr)
                    rows.append(row)
            except BenchmarkFailure as failure:
                print(f"{area} FAILED: {failure}", file=sys.stderr)
                status = 1
    print_tables(rows)
    return status


if __name__ == "__main__":
    sys.exit(main())
