"""Runs vLLM's own models and loader on a CPU. Only the choice of kernels is replaced."""

import contextlib
import functools
import os
import sys
import tempfile
from unittest import mock

os.environ.update(VLLM_TARGET_DEVICE="cpu", VLLM_LOGGING_LEVEL="CRITICAL")

import torch
from checkpoints import FLOAT4, integers_in

QUANTIZATION = "vllm.model_executor.layers.quantization"
UNFILLED = 0x7B  # in each byte of a parameter, until the loader writes there


def stub_kernels():
    """Says that the GPU is a recent one, and that it has a kernel for any layer."""
    import vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors as config
    from vllm.model_executor.layers.fused_moe.oracle.int_wna16 import WNA16MoEBackend

    for name in ("wna16", "w8a8_fp8", "w4a4_nvfp4", "w4a4_mxfp4"):
        moe = "compressed_tensors_moe"
        __import__(f"{QUANTIZATION}.compressed_tensors.{moe}.{moe}_{name}")
    __import__(f"{QUANTIZATION}.fp8")
    for name in ("gelu_new", "gelu_quick", "gelu_fast"):  # Their layers look them up when made.
        setattr(torch.ops._C, name, None)
    config.CompressedTensorsConfig._check_scheme_supported = staticmethod(lambda *_, **__: True)
    for module in [one for name, one in sys.modules.items() if name.startswith(QUANTIZATION)]:
        for name in list(vars(module)):
            if name.endswith("_linear_kernel"):
                kernel = mock.MagicMock(__name__="stub")
                kernel.input_quant_key.return_value = None
                setattr(module, name, mock.Mock(return_value=kernel))
            elif name.startswith("select_") and name.endswith("_moe_backend"):
                backend = WNA16MoEBackend.MARLIN if "wna16" in name else mock.MagicMock()
                setattr(module, name, mock.Mock(return_value=(backend, mock.MagicMock())))


@functools.cache
def start():
    from vllm.config import VllmConfig, set_current_vllm_config
    from vllm.distributed import init_distributed_environment, initialize_model_parallel
    from vllm.model_executor.models import registry

    with set_current_vllm_config(VllmConfig()):
        meeting = f"file://{tempfile.mkdtemp()}/meeting"
        init_distributed_environment(1, 0, meeting, 0, backend="gloo")
        initialize_model_parallel()
    registry._run_in_subprocess = lambda inspect: inspect()  # It takes seconds for each class.
    stub_kernels()


def knows(class_name):
    from vllm.model_executor.models import ModelRegistry

    return class_name in ModelRegistry.get_supported_archs()


def parameters(folder):
    """Those that the loader filled, and the names of the rest."""
    start()
    from vllm.config import ModelConfig, VllmConfig, set_current_vllm_config
    from vllm.model_executor.model_loader import get_model_loader
    from vllm.model_executor.model_loader.utils import initialize_model
    from vllm.utils.torch_utils import set_default_torch_dtype

    options = {"skip_tokenizer_init": True, "dtype": "bfloat16", "enforce_eager": True}
    model_config = ModelConfig(str(folder), max_model_len=32, **options)
    config = VllmConfig(model_config=model_config)
    with set_current_vllm_config(config), set_default_torch_dtype(torch.bfloat16):
        model = initialize_model(config)
        found = {name: one.data for name, one in model.named_parameters() if one.numel()}
        for values in found.values():
            with contextlib.suppress(RuntimeError):  # It is a strided view of another.
                values.view(-1).view(torch.uint8).fill_(UNFILLED)
        get_model_loader(config.load_config).load_weights(model, config.model_config)
    found = {name: one.data for name, one in model.named_parameters() if one.numel()}
    empty = {n for n, t in found.items() if (t.flatten().view(torch.uint8) == UNFILLED).all()}
    return {name: values for name, values in found.items() if name not in empty}, empty


def widened(found, name, shape):
    """The values of the weight that a wide model has under this name, in this shape."""
    values = found.get(f"{name}_packed", found.get(name))
    scales = found.get(f"{name}_scale", found.get(f"{name}_scale_inv"))
    if scales is None:
        return values.float()
    if values.dtype in (torch.uint8, torch.int32):
        codes = values.view(torch.uint8).long()
        if codes.shape[-1] != shape[-1]:
            codes = torch.stack([codes & 15, codes >> 4], -1).flatten(-2)
            values = torch.tensor(FLOAT4)[codes] if values.dtype == torch.uint8 else codes - 8
        else:
            values = codes - 128
    if (words := found.get(f"{name}_zero_point")) is not None:
        points = torch.tensor(integers_in(words.numpy().T, len(values)).T)
        values = values - points.repeat_interleave(values.shape[1] // points.shape[1], 1)
    scales = torch.exp2(scales - 127.0) if scales.dtype == torch.uint8 else scales.float()
    if (joint := found.get(f"{name}_global_scale")) is not None:
        scales = scales / joint.max()  # as vLLM does for the projections that it joins
    for axis in (-2, -1):
        scales = scales.repeat_interleave(values.shape[axis] // scales.shape[axis], axis)
    return values.float() * scales
