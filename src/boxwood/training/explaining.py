"""What a recipe would be taught by one picture, worked out as a run's first step would, without learning."""

from collections.abc import Mapping

import torch

from boxwood.data.dataset import Dataset, Sample
from boxwood.detections import Detections
from boxwood.images import open_image
from boxwood.models.inheritance import read_inheritance
from boxwood.models.recipes.catalog import make_recipe
from boxwood.report.explanation import Explained
from boxwood.training.examples import Picture
from boxwood.training.features import LiveFeatures

CPU = torch.device("cpu")


@torch.no_grad()
def explain_sample(dataset: Dataset, sample: Sample, name: str, settings: Mapping[str, object]) -> Explained:
    recipe = make_recipe(name, settings).planned(dataset.samples, None)
    example = Picture.of(sample, recipe).plain(recipe)[0]
    target = example.target(CPU)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = recipe.network(dataset.classes).eval()
        if shipped := recipe.starting_weights():
            read_inheritance(shipped).pass_to(network, dataset.classes)
        features = LiveFeatures(network.backbone, CPU).features([example], torch.float32)
        explanation = network.head.explain(features, target)
    boxes = example.view.to_picture(target.boxes.numpy()).round(2)
    objects = Detections(boxes, target.labels.numpy(), dataset.classes)
    return Explained(name, open_image(sample.path), example.view, objects, explanation)
