"""The figure of each command."""

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from fisherflow.figures import ensemble, filter, geometry, smiles, study, style, sweep
from fisherflow.result import Result

_PANELS = {
    "filter": filter.panels,
    "ensemble": ensemble.panels,
    "price": smiles.panels,
    "calibrate": smiles.panels,
    "flow": geometry.flow_panels,
    "geodesic": geometry.geodesic_panels,
    "fit": geometry.fit_panels,
}


def draw(result: Result, time: float | None = None) -> Figure:
    """A figure of the result, with densities and errors at the stored time nearest to `time`.

    The default is the last with mass. Raises ResultError if there is nothing to draw.
    """
    choose = sweep.panels if result.group("sweep") else _PANELS.get(result.command, study.panels)
    panels = choose(result, time)
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = -(-len(panels) // columns)
    layout = ConstrainedLayoutEngine()
    with rc_context(style.SETTINGS):
        figure = Figure(figsize=(4.9 * columns + 0.6, 3.5 * rows + 0.3), layout=layout)
        for place, panel in enumerate(panels, start=1):
            panel(figure.add_subplot(rows, columns, place))
        title = style.label(result.name, 80)
        if result.status != "complete":
            title += "\n" + style.paragraph(f"Incomplete. The run {result.status}", 55 * columns)
        figure.suptitle(title, color=style.TRUTH if result.status == "complete" else style.ALARM)
        # Laying out makes the ticks, which must be made under these settings.
        layout.execute(figure)
    return figure
