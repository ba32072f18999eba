"""diffusers and timm, which read no scales, load what their folders become."""

import pytest
import torch
from checkpoints import convert
from in_transformers import distance

pytestmark = pytest.mark.torch


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("options", [{}, {"torch_dtype": torch.bfloat16}])
def test_diffusers(options):
    from diffusers import DiTTransformer2DModel

    def output(folder):
        model = DiTTransformer2DModel.from_pretrained(folder, **options)
        image = noise(1, 4, 8, 8).to(options.get("torch_dtype", torch.float32))
        return model(image, torch.tensor([3]), torch.tensor([1])).sample.detach()

    torch.manual_seed(0)
    sizes = {"num_attention_heads": 2, "attention_head_dim": 32, "num_layers": 2, "sample_size": 8}
    DiTTransformer2DModel(**sizes).save_pretrained("in")
    assert len(convert("in", "out", "--to=fp8")["converted"]) >= 12
    assert 0 < distance(output("out"), output("in")) < 0.1


def test_timm():
    import timm
    from timm.models._hub import save_for_hf

    def output(folder):
        return timm.create_model(f"local-dir:{folder}", pretrained=True).eval()(image).detach()

    torch.manual_seed(0)
    image = noise(1, 3, 160, 160)
    save_for_hf(timm.create_model("test_vit"), "in", safe_serialization=True)
    assert len(convert("in", "out", "--to=fp8")["converted"]) >= 12
    assert 0 < distance(output("out"), output("in")) < 0.1
