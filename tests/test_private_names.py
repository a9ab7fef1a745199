"""The names of torch and Ray that we use although they are private. pyproject.toml bounds both for that reason."""

from pkgutil import resolve_name

import pytest
import torch
from torch import nn
from torch.nn.utils import prune


@pytest.mark.parametrize(
    "name",
    [
        "torch.utils._python_dispatch:TorchDispatchMode",
        "torch.nn.modules.conv:_ConvNd",
        "torch.nn:Conv2d._conv_forward",
        "torch.nn:Module._load_from_state_dict",
        "torch.cpu:_is_avx512_bf16_supported",
        "ray._private.node:Node.start_api_server",
    ],
)
def test_a_private_callable_is_there(name):
    assert callable(resolve_name(name))


def test_private_attributes_are_there():
    conv = prune.identity(nn.Conv2d(1, 1, 3, padding=1), "weight")
    assert list(conv._reversed_padding_repeated_twice) == [1] * 4
    assert [hook._tensor_name for hook in conv._forward_pre_hooks.values()] == ["weight"]
    assert {"_modules", "_parameters", "_buffers", "_forward_hooks"} <= set(vars(conv))
    assert torch.optim.AdamW(conv.parameters(), fused=True)._step_supports_amp_scaling
    assert torch.compile(conv, backend="eager")._orig_mod is conv
    conv.compile(backend="eager")
    assert "_compiled_call_impl" in vars(conv)
    node = nn.Conv1d(1, 1, 1, 2)(torch.ones(1, 1, 2)).grad_fn  # tests/nn/test_first_order.py checks all that is saved
    assert (node.name(), node._saved_stride, node._sequence_nr() > 0) == ("ConvolutionBackward0", (2,), True)
    assert torch.zeros(1).add_(1)._version == 1
