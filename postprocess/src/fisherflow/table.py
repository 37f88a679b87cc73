"""The convergence table of a study or a projection, with fitted rates."""

import csv
import io
import re
from dataclasses import dataclass

import numpy as np

from fisherflow.result import Array, Result, ResultError, kind_and_size, nearest_time

# Datasets over member and time that say how far to trust the errors, and are none themselves.
_NOT_ERRORS = {"hidden", "kl_floor", "outside_mass", "mass_error", "moment_noise", "residual"}

_LATEX = {
    **{letter: "\\" + letter for letter in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
}


@dataclass(frozen=True)
class Rate:
    """Least-squares fits to the logarithm of one error, over the members of one family."""

    order: float
    """The p of dimension^-p."""
    decay: float
    """The r of exp(-r degree)."""


def _slope(x: Array, y: Array) -> float:
    return -float(np.polyfit(x, y, 1)[0]) if len(set(x)) > 1 else np.nan


@dataclass(frozen=True)
class ConvergenceTable:
    time: float
    members: list[str]
    degrees: Array
    dimensions: Array
    errors: dict[str, Array]
    hidden: dict[str, Array]
    """1 where the reference's own error hides a value. No fit uses such a value."""

    @property
    def families(self) -> list[str]:
        return [kind_and_size(member)[0] for member in self.members]

    def rate(self, family: str, error: str) -> Rate:
        values = self.errors[error]
        used = (np.array(self.families) == family) & (values > 0) & np.isfinite(values)
        used &= self.hidden[error] == 0
        logs = np.log(values[used])
        return Rate(_slope(np.log(self.dimensions[used]), logs), _slope(self.degrees[used], logs))

    def _rows(self, digits: int, mark: str) -> list[list[str]]:
        rows = [["member", "degree", "dimension", *self.errors]]
        for family in dict.fromkeys(self.families):
            for k in np.flatnonzero(np.array(self.families) == family):
                cells = [
                    f"{values[k]:.{digits}e}" + mark * int(self.hidden[name][k])
                    for name, values in self.errors.items()
                ]
                rows.append(
                    [self.members[k], f"{self.degrees[k]:g}", f"{self.dimensions[k]:g}", *cells]
                )
            rates = [self.rate(family, name) for name in self.errors]
            if any(np.isfinite(rate.order) for rate in rates):
                rows.append([f"{family}: order", "", "", *(f"{r.order:.{digits}f}" for r in rates)])
                rows.append([f"{family}: decay", "", "", *(f"{r.decay:.{digits}f}" for r in rates)])
        return [[name, *("" if cell == "nan" else cell for cell in rest)] for name, *rest in rows]

    def text(self) -> str:
        rows = self._rows(2, "*")
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
        lines.append(f"At t = {self.time:g}. Fits: dimension^-order, and exp(-decay degree).")
        if any(flags.any() for flags in self.hidden.values()):
            lines.append("* Hidden by the reference's own error, and left out of the fits.")
        return "\n".join(lines) + "\n"

    def csv(self) -> str:
        """A name that a spreadsheet would run as a formula gets an apostrophe before it."""
        output = io.StringIO()
        for name, *cells in self._rows(6, ""):
            guard = "'" if name.lstrip().startswith(tuple("=+-@")) else ""
            csv.writer(output, lineterminator="\n").writerow([guard + name, *cells])
        return output.getvalue()

    def latex(self) -> str:
        def typeset(number: str) -> str:
            power = re.sub(r"e\+?(-?)0?(\d+)", r" \\times 10^{\1\2}", number)
            return (
                f"${power.replace('*', '{}^*').replace('inf', chr(92) + 'infty')}$"
                if number
                else ""
            )

        escapes = str.maketrans(_LATEX)
        header, *rows = self._rows(2, "*")
        lines = [" & ".join(title.translate(escapes) for title in header) + r" \\ \hline"]
        for name, *cells in rows:
            lines.append(" & ".join([name.translate(escapes), *map(typeset, cells)]) + r" \\")
        columns = "l" + "r" * (len(header) - 1)
        return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *lines, r"\end{tabular}", ""])


def convergence_table(result: Result, time: float | None = None) -> ConvergenceTable:
    """The errors at the stored time nearest to `time`, or at the last.

    Those of a study are measured. Without one, they are each member's own estimate.
    """
    if study := result.study:
        index = nearest_time(study["time"], time)
        names = [name for name in study.names_over("member", "time") if name not in _NOT_ERRORS]
        errors = {name: study[name][:, index] for name in names}
        hidden = {name: study["hidden"][:, index] for name in names}
        hidden["best_kl"] = (errors["best_kl"] < study["kl_floor"][:, index]).astype(np.float64)
        for name in [name for name in names if np.isnan(errors[name]).all()]:
            del errors[name], hidden[name]
        shown = float(study["time"][index])
        members = study.strings("member")
        return ConvergenceTable(shown, members, study["degree"], study["dimension"], errors, hidden)
    if not result.members:
        raise ResultError("a convergence table needs a result of study or project")
    times = max((member["time"] for member in result.members), key=len)
    shown = float(times[nearest_time(times, time)])
    errors = {
        name: np.array([member.at_time(name, shown) for member in result.members])
        for name in ("error_estimate", "residual")
    }
    return ConvergenceTable(
        shown,
        [member.name for member in result.members],
        np.array([member.degree for member in result.members], dtype=np.float64),
        np.array([member.dimension for member in result.members], dtype=np.float64),
        errors,
        {name: np.zeros(len(result.members)) for name in errors},
    )
