"""Whole architectures as PyTorch exports, against PyTorch. Their weights are seeded."""

import ferrule
import numpy as np
import pytest
import torch
import torchvision
import transformers
import zoo
from stored import folder_of
from torch import nn

TOLERANCE = 1e-4
ANY = torch.export.Dim.DYNAMIC
TINY = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}


@pytest.fixture(autouse=True)
def _fresh(tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "cache"))
    torch.manual_seed(0)


def assert_close(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert (got - expected).norm() <= TOLERANCE * expected.norm()


def check(module, feeds, shapes, form):
    program = torch.export.export(module.eval(), (), feeds[0], dynamic_shapes=shapes)
    compiled = ferrule.compile(program.run_decompositions() if form == "core" else program)
    for feed in feeds:
        with torch.no_grad():
            got, expected = compiled(**feed), module(**feed)
        assert type(got) is type(expected)
        assert_close(*(y if isinstance(y, torch.Tensor) else y[0] for y in (got, expected)))


FORMS = pytest.mark.parametrize(
    ("attention", "form"), [("sdpa", "default"), ("eager", "default"), ("sdpa", "core")]
)


@FORMS
@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_decoder(name, attention, form):
    if (name, form) == ("gpt2", "core"):
        attention = "eager"  # torch 2.13 fails to decompose the other
    more = {"num_key_value_heads": 2, "intermediate_size": 96} if name == "llama" else {}
    config = transformers.AutoConfig.for_model(name, vocab_size=99, use_cache=False, **TINY, **more)
    module = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)
    feeds = []
    for batch, length in [(2, 7), (1, 1), (3, 40)]:
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[1:, -2:] = 0
        feeds.append({"input_ids": torch.randint(99, mask.shape), "attention_mask": mask})
    check(module, feeds, {key: {0: ANY, 1: ANY} for key in feeds[0]}, form)


@FORMS
def test_vit(attention, form):
    config = transformers.ViTConfig(image_size=32, patch_size=8, intermediate_size=96, **TINY)
    module = transformers.AutoModel.from_config(config, attn_implementation=attention)
    feeds = [
        {"pixel_values": torch.randn(batch, 3, height, width), "interpolate_pos_encoding": True}
        for batch, height, width in [(2, 48, 64), (1, 40, 24), (3, 16, 80)]
    ]
    shapes = {"pixel_values": {0: ANY, 2: ANY, 3: ANY}, "interpolate_pos_encoding": None}
    check(module, feeds, shapes, form)


class UNet(nn.Module):
    """One level, around the next. Levels take turns in how they enlarge."""

    def __init__(self, outer, width, depth):
        super().__init__()
        self.down = nn.Sequential(
            nn.Conv2d(outer, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(inplace=True)
        )
        self.inner = depth and nn.Sequential(
            nn.MaxPool2d(2),
            UNet(width, 2 * width, depth - 1),
            nn.ConvTranspose2d(width, width, 2, 2)
            if depth % 2
            else nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
        )
        self.up = nn.Sequential(
            nn.GroupNorm(4, 2 * width), nn.SiLU(), nn.Conv2d(2 * width, outer, 3, padding=1)
        )

    def forward(self, x):
        skip = self.down(x)
        y = self.inner(skip) if self.inner else skip
        y = nn.functional.pad(y, (0, x.shape[3] - y.shape[3], 0, x.shape[2] - y.shape[2]))
        return self.up(torch.cat([skip, y], 1))


@pytest.mark.parametrize("form", ["default", "core"])
def test_unet(form):
    feeds = [{"x": torch.randn(1, 3, *sides)} for sides in [(35, 50), (64, 33)]]
    check(UNet(3, 8, 3), feeds, {"x": {2: ANY, 3: ANY}}, form)


@pytest.mark.parametrize("form", ["default", "core"])
def test_efficientnet(form):
    feeds = [{"x": torch.randn(batch, 3, 96, 96)} for batch in (2, 1)]
    check(zoo.vision("efficientnet_b0", 96).module, feeds, {"x": {0: ANY}}, form)


@pytest.mark.parametrize("form", ["default", "core"])
def test_convnext(form):
    feeds = [{"x": torch.randn(batch, 3, 96, 96)} for batch in (2, 1)]
    check(torchvision.models.convnext_tiny(layer_scale=0.5), feeds, {"x": {0: ANY}}, form)


@pytest.mark.parametrize("name", [name for name in zoo.MODELS if not name.endswith("_contrib")])
def test_zoo(name):
    folder = folder_of(name)
    session = ferrule.InferenceSession(folder / "model.pt2")
    module = torch.export.load(folder / "model.pt2").module()
    for path in sorted(folder.glob("inputs_*.npz")):
        feed = dict(np.load(path))
        with torch.no_grad():
            expected = module(*map(torch.from_numpy, feed.values()))
        assert_close(torch.from_numpy(session.run(None, feed)[0]), expected)
