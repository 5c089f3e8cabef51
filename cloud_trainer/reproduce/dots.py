"""A table of figures as a plot."""

from matplotlib.figure import Figure

from cloud_trainer.reproduce.report import Table


def dot_plot(table: Table) -> Figure:
    """A panel for each column, a line for each row, and a dot for each seed."""
    columns = list(dict.fromkeys(column for row in table.rows.values() for column in row))
    figure = Figure(figsize=(4.5 + 2.2 * len(columns), 1.2 + 0.35 * len(table.rows)), layout="constrained")
    for panel, column in zip(
        figure.subplots(1, len(columns), sharey=True, squeeze=False)[0], columns, strict=True
    ):
        for line, row in enumerate(table.rows.values()):
            runs = row.get(column, ())
            panel.plot(runs, [line] * len(runs), "o", color="C0", alpha=0.5)
        panel.set_xlabel(column)
        panel.set_yticks(range(len(table.rows)), list(table.rows))
        panel.set_ylim(len(table.rows) - 0.5, -0.5)
        panel.grid(alpha=0.3)
    figure.suptitle(table.title)
    return figure
