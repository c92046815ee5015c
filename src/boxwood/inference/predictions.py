"""What was found on one picture or frame, as the command reports it."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from boxwood.detections import Detections


@dataclass(frozen=True, slots=True)
class Prediction:
    source: Path
    width: int
    height: int
    found: Detections
    frame: int | None = None  # from 0
    seconds: float | None = None  # from the first frame

    def to_json(self) -> str:
        assert self.found.scores is not None
        rows = zip(
            self.found.names.tolist(), self.found.scores.tolist(), self.found.boxes.tolist(), strict=True
        )
        return json.dumps(
            {
                "image": str(self.source),
                **({} if self.frame is None else {"frame": self.frame, "seconds": self.seconds}),
                "width": self.width,
                "height": self.height,
                "detections": [{"label": name, "score": score, "box": box} for name, score, box in rows],
            }
        )

    def __str__(self) -> str:
        where = self.source if self.frame is None else f"{self.source}, frame {self.frame}"
        counts = Counter(self.found.names.tolist()).most_common()
        return f"{where}: {', '.join(f'{count} {name}' for name, count in counts) or 'nothing found'}"
