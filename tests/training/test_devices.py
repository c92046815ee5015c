"""GPUs where there are any, and on a CPU as much of their way as it can take."""

import numpy as np
import pytest
import torch
from training.runs import before_steps, draw_shapes, train, train_light, weights_in

import boxwood
from boxwood.models.arithmetic import measure_flops_per_second
from boxwood.models.muon import Muon
from boxwood.training.devices import find_device

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
needs_mps = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs Apple's MPS")
GPUS = [pytest.param("cuda", marks=needs_cuda), pytest.param("mps", marks=needs_mps)]


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return draw_shapes(tmp_path_factory.mktemp("data") / "shapes", 60)


def use_float16(monkeypatch):
    for module in ("models.arithmetic", "models.muon", "training.loop", "training.extractors"):
        monkeypatch.setattr(f"boxwood.{module}.fastest_float", lambda _: torch.float16)


@pytest.mark.parametrize("scale", [256.0, torch.inf])
def test_muon_under_loss_scaling_takes_the_plain_step_or_none(scale):
    def after_a_step(scaler):
        torch.manual_seed(0)
        weight, bias = torch.randn(4, 6, requires_grad=True), torch.zeros(4, requires_grad=True)
        optimizer, before = Muon([weight], [bias], rate=0.1, decay=0.1), weight.detach().clone()
        scaler.scale((weight @ torch.randn(6, 9) + bias[:, None]).square().sum()).backward()
        scaler.step(optimizer)
        return (
            weight.detach() - before,
            bias.detach(),
            optimizer.state[weight].get("momentum", torch.zeros(4, 6)),
        )

    plain = after_a_step(torch.GradScaler("cpu", enabled=False))
    expected = plain if scale < torch.inf else [0 * each for each in plain]
    torch.testing.assert_close(after_a_step(torch.GradScaler("cpu", scale)), expected)


def test_float16_skips_the_steps_that_overflow_and_takes_the_rest(shapes, tmp_path, monkeypatch):
    use_float16(monkeypatch)
    scales = []
    before_steps(monkeypatch, lambda learner, _: scales.append(learner.scaler.get_scale()))
    train_light(shapes, tmp_path, {"batch": 3, "gradient_limit": 10}, epochs=1)
    assert 1 < len(set(scales)) < len(scales) / 2
    assert all(np.isfinite(weight).all() for weight in weights_in(tmp_path).values())


@needs_cuda
def test_cuda_is_chosen_and_planned_for():
    device = find_device(None)
    assert device.type == "cuda"
    assert measure_flops_per_second(device) > measure_flops_per_second(torch.device("cpu"))


@pytest.mark.parametrize("float16", [False, True])
@pytest.mark.parametrize("device", GPUS)
def test_a_model_learns_on_a_gpu_and_predicts_on_the_cpu(shapes, tmp_path, monkeypatch, device, float16):
    if float16:
        use_float16(monkeypatch)
    assert train(shapes, tmp_path, epochs=20, settings={"size": 160}, device=device).device == device
    assert boxwood.evaluate(boxwood.load(tmp_path, device="cpu"), shapes, split="test").ap50 > 0.9


@pytest.mark.parametrize(
    "recipe", ["fast-rcnn", "faster-rcnn", "ssd-grid", "ssd-multi", "ssd300", "retinanet"]
)
@pytest.mark.parametrize("device", GPUS)
def test_every_recipe_takes_steps_on_a_gpu_and_goes_on_on_the_cpu(shapes, tmp_path, device, recipe):
    settings = {"backbone": "resnet18.a1_in1k", "batch": 4}
    first = train(shapes, tmp_path, recipe=recipe, epochs=1, settings=settings, device=device)
    later = train(shapes, tmp_path, epochs=2, resume=True, device="cpu")
    assert np.isfinite([*first.losses, *later.losses]).all()
