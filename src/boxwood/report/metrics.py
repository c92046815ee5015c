"""Scores as a table for the terminal."""

from rich.cells import cell_len

from boxwood.data.checks import counted
from boxwood.evaluation.scores import ClassScores, Scores
from boxwood.report.wording import iou_range, points


def table(scores: Scores) -> str:
    """Percentages for each class that has objects, and their means."""
    ious = iou_range(scores.ious)
    listed: list[tuple[str, ClassScores | Scores]] = [*scores.per_class.items(), ("All classes", scores)]
    rows = [["Class", "Objects", "AP", "AP50", "Recall"]] + [
        [name, str(each.objects), *map(points, (each.ap, each.ap50, each.recall))]
        for name, each in listed
        if each.objects
    ]
    width = max(cell_len(row[0]) for row in rows)
    lines = [
        name + " " * (width - cell_len(name)) + "".join(f"{cell:>9}" for cell in cells)
        for name, *cells in rows
    ]
    rule = "-" * len(lines[0])
    pictures = counted(scores.images, "picture")
    title = f"Split {scores.split}, {pictures}, scored by the {scores.protocol} rules at IoU {ious}"
    sizes = ", ".join(f"{size} {points(ap)}" for size, ap in scores.per_size.items() if ap is not None)
    notes = [f"AP by object size: {sizes}"] if sizes else []
    return "\n".join([title, "", lines[0], rule, *lines[1:-1], rule, lines[-1], "", *notes]).rstrip()
