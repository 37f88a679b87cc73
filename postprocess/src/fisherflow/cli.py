"""The command fisherflow-plot."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from fisherflow.figures import draw
from fisherflow.result import ResultError, open_result

FORMATS = (".png", ".pdf", ".svg")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fisherflow-plot", description="Draws a result of study, project, solve or sample."
    )
    parser.add_argument("result", type=Path, metavar="RESULT.h5")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help=f"the figure: {', '.join(FORMATS)} (default: RESULT.png, beside the result)",
    )
    parser.add_argument(
        "--time", type=float, help="draw at the stored time nearest to this (default: the last)"
    )
    parser.add_argument("--dpi", type=int, default=130, help="from 30 to 600 (default: 130)")
    return parser


def _refuse(path: Path, cause: object) -> int:
    print(f"fisherflow-plot: {path}: {cause}", file=sys.stderr)
    return 2


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, or 2 for bad input."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if not 30 <= options.dpi <= 600:
        parser.error("--dpi must be from 30 to 600")
    if options.output and options.output.suffix.lower() not in FORMATS:
        return _refuse(options.output, f"the figure's name must end in {', '.join(FORMATS)}")
    try:
        with open_result(options.result) as result:
            figure = draw(result, options.time)
    except ResultError as error:
        return _refuse(options.result, error)
    output: Path = options.output or options.result.with_suffix(".png")
    if output.exists() and output.samefile(options.result):
        return _refuse(output, "the figure would replace the result")
    try:
        figure.savefig(output, dpi=options.dpi)
    except OSError as error:
        return _refuse(output, error.strerror)
    print(f"wrote {output}")
    return 0
