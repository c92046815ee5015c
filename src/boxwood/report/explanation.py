"""What a recipe is taught by one picture, as words and as a row of drawings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from boxwood.boxes import Floats, iou, sides
from boxwood.detections import Detections
from boxwood.report.drawing import Colour, colour_of, draw
from boxwood.views import View

if TYPE_CHECKING:
    from boxwood.models.explanation import Explanation

PANEL_SIDE = 480  # the longer one
NARROWEST_PANEL = 300  # leaves room for its title
TITLE_HEIGHT = 26
GAP = 8
MOST_DRAWN = 64  # candidates; more would hide the picture
WHITE, GREY, RED = (255, 255, 255), (190, 190, 190), (255, 40, 40)


@dataclass(frozen=True, eq=False)
class Explained:
    """`print` it for a summary; `picture()` draws it."""

    recipe: str
    image: Image.Image
    view: View
    objects: Detections  # in the picture's pixels
    explanation: "Explanation"  # in the canvas's

    def to_dict(self) -> dict[str, Any]:
        best = iou(self.objects.boxes, self._on_picture(self.explanation.candidates)).max(axis=1, initial=0)
        rows = zip(
            self.objects.names.tolist(), self.objects.boxes.tolist(), self._counts(), best, strict=True
        )
        return {
            "recipe": self.recipe,
            "canvas": list(self.view.canvas),
            "kind": self.explanation.kind,
            "candidates": len(self.explanation.candidates),
            "objects": [
                {"label": name, "box": box, "matched": count, "lost": count == 0, "best_iou": float(overlap)}
                for name, box, count, overlap in rows
            ],
        }

    def __str__(self) -> str:
        facts = self.to_dict()
        width, height = self.view.canvas
        lines = [
            f"{self.recipe} has {facts['candidates']:,} {facts['kind']} on a canvas of {width} x {height}."
        ]
        for each in facts["objects"]:
            fate = "lost" if each["lost"] else f"{each['matched']} matched"
            box = [round(value) for value in each["box"]]
            lines.append(f"  {each['label']} at {box}: {fate}, best IoU {each['best_iou']:.2f}")
        return "\n".join(lines)

    def picture(self) -> Image.Image:
        panels = [self._candidates_panel(), self._matches_panel()]
        told = self.explanation
        if told.sampled is not None:
            panels.append(
                self._sampled_panel(self._on_picture(told.sampled), np.asarray(told.sampled_matches))
            )
        if told.pooled is not None and told.bins is not None:
            panels.append(self._bins_panel(self._on_picture(told.pooled), self._on_picture(told.bins)))
        return _sheet(panels)

    def _candidates_panel(self) -> "_Panel":
        boxes = self._on_picture(self.explanation.candidates)
        panel = _Panel(self.image, f"{len(boxes):,} {self.explanation.kind}")
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        middle = np.multiply(self.image.size, 0.499)  # just off it, so that one of four equal cells wins
        central_first = np.argsort(np.hypot(*(centres - middle).T))
        shapes = sides(np.asarray(self.explanation.candidates))[central_first].round(1)
        one_of_each = central_first[np.unique(shapes, axis=0, return_index=True)[1]]
        if len(boxes) <= MOST_DRAWN:
            panel.outline(boxes, [WHITE] * len(boxes))
        elif len(one_of_each) <= MOST_DRAWN:  # a few shapes, tiled over the canvas
            panel.title += ": one of each shape, and the centres"
            panel.dot(centres)
            panel.outline(boxes[one_of_each], [colour_of(index) for index in range(len(one_of_each))])
        else:
            panel.title += f": {MOST_DRAWN} of them"
            drawn = np.random.default_rng(0).choice(boxes, MOST_DRAWN, replace=False)
            panel.outline(drawn, [colour_of(index) for index in range(MOST_DRAWN)])
        return panel

    def _matches_panel(self) -> "_Panel":
        matches, counts = np.asarray(self.explanation.matches), self._counts()
        title = f"{sum(counts):,} matched; {counts.count(0)} of {len(counts)} objects lost"
        panel = _Panel(self.image, title)
        colours = [colour_of(index) for index in matches[matches >= 0]]
        panel.outline(self._on_picture(self.explanation.candidates)[matches >= 0], colours)
        # Each object is drawn as a class of its own, so that it shares a colour with its candidates.
        tags = tuple(
            f"{count or 'lost'}: {name}" for name, count in zip(self.objects.names, counts, strict=True)
        )
        panel.image = draw(
            panel.image, Detections(self.objects.boxes * panel.scale, np.arange(len(tags)), tags)
        )
        panel.cross_out(self.objects.boxes[np.equal(counts, 0)])
        return panel

    def _sampled_panel(self, boxes: Floats, matches: np.ndarray) -> "_Panel":
        positive = matches >= 0
        panel = _Panel(self.image, f"One step's {len(boxes)} RoIs; {positive.sum()} are positive")
        panel.outline(boxes[~positive], [GREY] * int((~positive).sum()))
        panel.outline(boxes[positive], [colour_of(index) for index in matches[positive]], width=2)
        return panel

    def _bins_panel(self, region: Floats, bins: Floats) -> "_Panel":
        panel = _Panel(self.image, f"One RoI and its {len(bins)} pooling bins")
        panel.outline(bins, [WHITE] * len(bins))
        panel.outline(region, [RED], width=2)
        return panel

    def _counts(self) -> list[int]:
        return self.explanation.candidates_per_object(len(self.objects)).tolist()

    def _on_picture(self, boxes: ArrayLike) -> Floats:
        return self.view.to_picture(np.asarray(boxes).reshape(-1, 4))


class _Panel:
    """The picture, darkened so that thin lines show. Boxes are given in the picture's own pixels."""

    def __init__(self, image: Image.Image, title: str) -> None:
        self.title = title
        self.scale = PANEL_SIDE / max(image.size)
        width, height = (max(1, round(side * self.scale)) for side in image.size)
        self.image = image.resize((width, height), reducing_gap=3).point(lambda value: value * 0.55)

    def outline(self, boxes: Floats, colours: Sequence[Colour], width: int = 1) -> None:
        pen = ImageDraw.Draw(self.image)
        for box, colour in zip((boxes * self.scale).round().tolist(), colours, strict=True):
            pen.rectangle(box, outline=colour, width=width)

    def dot(self, points: Floats) -> None:
        ImageDraw.Draw(self.image).point((points * self.scale).ravel().tolist(), fill=WHITE)

    def cross_out(self, boxes: Floats) -> None:
        pen = ImageDraw.Draw(self.image)
        for x1, y1, x2, y2 in (boxes * self.scale).tolist():
            pen.line((x1, y1, x2, y2), fill=RED, width=2)
            pen.line((x1, y2, x2, y1), fill=RED, width=2)


def _sheet(panels: list[_Panel]) -> Image.Image:
    """Two panels a row, each under its title."""
    width = max(panels[0].image.width, NARROWEST_PANEL) + GAP
    height = panels[0].image.height + TITLE_HEIGHT + GAP
    sheet = Image.new("RGB", (2 * width + GAP, (len(panels) + 1) // 2 * height), WHITE)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for index, panel in enumerate(panels):
        left, top = GAP + index % 2 * width, index // 2 * height
        pen.text((left, top + TITLE_HEIGHT / 2), panel.title, fill=(0, 0, 0), font=font, anchor="lm")
        sheet.paste(panel.image, (left, top + TITLE_HEIGHT))
    return sheet
