"""Draw the docs' plots from the tables in docs/figures.md, so that each figure stands once.

python benchmarks/plot_figures.py    # needs matplotlib
"""

import re
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

DOCS = Path(__file__).parents[1] / "docs"
OURS, PEER = "#1b6b4a", "#7a7a7a"


def table_with(column):
    """The rows of the table that has that column. An empty first cell repeats the one above."""
    for block in re.findall(r"(?:^\|.*\n)+", (DOCS / "figures.md").read_text("utf-8"), re.MULTILINE):
        header, _, *lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines())
        if column in header:
            name = ""
            for cells in lines:
                name = cells[0].partition(" (")[0] or name
                yield name, dict(zip(header, cells, strict=True))
            return


def number(text):
    found = re.search(r"\d[\d,.]*", text)
    return float(found[0].replace(",", "")) if found else None


def panels(names, x_label, columns):
    rows = -(-len(names) // columns)
    figure, grid = plt.subplots(rows, columns, figsize=(2.7 * columns, 2.5 * rows), layout="constrained")
    figure.supxlabel(x_label, fontsize=10)
    figure.supylabel("COCO AP on test pictures", fontsize=10)
    for axes, name in zip(grid.flat, names, strict=True):
        axes.set(title=name, xscale="log")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    return figure, dict(zip(names, grid.flat, strict=True))


def plot(column, x_label, file, columns):
    """A panel for each set, and a line for each model. What follows a comma in its name is a setting."""
    lines = defaultdict(list)
    for name, row in table_with(column):
        model = row.get("Model", "Boxwood").partition(",")[0]
        lines[name, model].append((number(row[column]), number(row["AP"])))
    figure, by_name = panels(list(dict.fromkeys(name for name, _ in lines)), x_label, columns)
    for (name, model), points in lines.items():
        axes, (xs, aps) = by_name[name], zip(*sorted(points), strict=True)
        if None in xs:  # a peer with a score but no time, or the other way round
            axes.axhline(*aps, color=PEER, ls="--", label=model)
        elif None in aps:
            axes.vlines(xs, 0, 1, PEER, ":", label=model, transform=axes.get_xaxis_transform())
        else:
            axes.plot(
                xs,
                aps,
                "o-" if model == "Boxwood" else "s--",
                color=OURS if model == "Boxwood" else PEER,
                label=model,
            )
    for axes in by_name.values():
        axes.set_ylim(0, 1.15 * axes.get_ylim()[1])
    figure.axes[0].legend(frameon=False, loc="lower right")
    figure.savefig(DOCS / "images" / file, dpi=100)


if __name__ == "__main__":
    plot("Seconds", "Seconds of training", "ap-by-seconds.png", 4)
    plot("Pictures", "Labelled pictures", "ap-by-pictures.png", 3)
    plot("Milliseconds", "Milliseconds from file to boxes, on two cores", "ap-by-milliseconds.png", 3)
