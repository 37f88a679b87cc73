"""The commands fisherflow-plot, -table, -animate and -xdmf.

Each returns its exit status: 0, or 2 for bad input. Only those that draw import Matplotlib.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from fisherflow.result import ResultError, open_result
from fisherflow.series import Series
from fisherflow.table import ConvergenceTable, convergence_table
from fisherflow.xdmf import arrays_path, write_xdmf

Arguments = Sequence[str] | None


class _Command(argparse.ArgumentParser):
    """Turns one result into one file, whose kind is that of its suffix."""

    def __init__(self, name: str, description: str, suffixes: list[str], default: str = "") -> None:
        super().__init__(prog=f"fisherflow-{name}", description=description)
        self.suffixes = suffixes
        default = default or f"RESULT{suffixes[0]}, beside the result"
        self.add_argument("result", type=Path, metavar="RESULT.h5")
        text = f"{', '.join(suffixes)} (default: {default})"
        self.add_argument("-o", "--output", type=Path, metavar="FILE", help=text)

    def add_time(self) -> None:
        self.add_argument(
            "--time", type=float, help="the stored time nearest to this (default: the last)"
        )

    def add_dpi(self, default: int) -> None:
        def dpi(text: str) -> int:
            if not 30 <= int(text) <= 600:
                raise argparse.ArgumentTypeError("must be from 30 to 600")
            return int(text)

        self.add_argument(
            "--dpi", type=dpi, default=default, help=f"from 30 to 600 (default: {default})"
        )

    def refuse(self, path: Path, cause: object) -> int:
        print(f"{self.prog}: {path}: {cause}", file=sys.stderr)
        return 2

    def write(self, options: argparse.Namespace, save: Callable[[Path], object]) -> int:
        output: Path = options.output or options.result.with_suffix(self.suffixes[0])
        if output.suffix.lower() not in self.suffixes:
            return self.refuse(output, f"the name must end in {', '.join(self.suffixes)}")
        if output.exists() and options.result.exists() and output.samefile(options.result):
            return self.refuse(output, "this would replace the result")
        if not output.parent.is_dir():
            return self.refuse(output, "No such file or directory")
        try:
            save(output)
        except ResultError as error:
            return self.refuse(options.result, error)
        except OSError as error:
            return self.refuse(output, error.strerror)
        print(f"wrote {output}")
        return 0


def plot(arguments: Arguments = None) -> int:
    command = _Command("plot", "Draws the result of any command.", [".png", ".pdf", ".svg"])
    command.add_time()
    command.add_dpi(130)
    options = command.parse_args(arguments)

    def save(output: Path) -> None:
        from fisherflow.figures import draw

        with open_result(options.result) as result:
            figure = draw(result, options.time)
        figure.set_layout_engine(None)  # It is laid out already.
        figure.savefig(output, dpi=options.dpi)

    return command.write(options, save)


def table(arguments: Arguments = None) -> int:
    formats = {
        ".txt": ConvergenceTable.text,
        ".csv": ConvergenceTable.csv,
        ".tex": ConvergenceTable.latex,
    }
    command = _Command(
        "table", "Tabulates errors, and fits their rates.", list(formats), "print it"
    )
    command.add_time()
    options = command.parse_args(arguments)
    try:
        with open_result(options.result) as result:
            errors = convergence_table(result, options.time)
    except ResultError as error:
        return command.refuse(options.result, error)
    if options.output is None:
        print(errors.text(), end="")
        return 0
    return command.write(
        options, lambda path: path.write_text(formats[path.suffix.lower()](errors), "utf-8")
    )


def animate(arguments: Arguments = None) -> int:
    command = _Command("animate", "Animates the density.", [".gif", ".mp4"])
    command.add_dpi(100)
    options = command.parse_args(arguments)

    def save(output: Path) -> None:
        from fisherflow.figures.animation import write_animation

        with open_result(options.result) as result:
            write_animation(Series(result), output, options.dpi)

    return command.write(options, save)


def xdmf(arguments: Arguments = None) -> int:
    command = _Command("xdmf", "Exports the densities for ParaView.", [".xdmf", ".xmf"])
    options = command.parse_args(arguments)

    def save(output: Path) -> None:
        with open_result(options.result) as result:
            if arrays_path(output).resolve() == options.result.resolve():
                raise ResultError("the arrays would replace the result")
            write_xdmf(Series(result), output)

    return command.write(options, save)
