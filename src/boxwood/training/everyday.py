"""The model that needs no training: `auto`'s shipped head, on its backbones."""

import hashlib
from pathlib import Path

from boxwood.files import cache_folder

SETTINGS = {"size": 320, "meaning_size": 256, "aspect": 1.2, "detections": 300}
THRESHOLD = 0.35  # the best F1 on held-out photographs
NAMELESS = "blob"  # the pasted shapes that the head also learnt


def everyday_model() -> Path:
    """Put together once, and kept in the cache, so that later calls need no torch."""
    models = Path(__file__).parents[1] / "models"
    head = models / "recipes" / "auto_head.safetensors"
    makers = [head, Path(__file__), *sorted(models.rglob("*.py"))]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in makers)).hexdigest()[:16]
    path = cache_folder() / f"everyday-{digest}.safetensors"
    if not path.exists():
        from boxwood.models.inheritance import read_inheritance
        from boxwood.models.recipes.catalog import make_recipe
        from boxwood.training.assembly import Assembly

        inheritance = read_inheritance(head)
        classes = [name for name in inheritance.classes if name != NAMELESS]
        Assembly(make_recipe("auto", SETTINGS), classes, inheritance).save(path, THRESHOLD)
    return path
