"""Other devices, imitated on the CPU. Real MPS and CUDA are untested."""

import threading
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from architectures import ARCHITECTURES, own_logits
from support import QUICK, assert_same, run_cli
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

import misgiving
from misgiving.networks import Blueprint
from misgiving.nn.precision import without_tf32
from misgiving.utils.tensors import tensors_in

DEVICE = torch.device("cpu", 1)


class LikeMPS(TorchDispatchMode):
    """Knows which tensors are on the device, and refuses what MPS lacks. If `strict`, also mixed operands."""

    def __init__(self, strict):
        super().__init__()
        self.strict, self.on_device, self.moving, self.operations = strict, WeakIdKeyDictionary(), False, 0

    def put(self, *values):
        for x in tensors_in(values):
            assert x.dtype != torch.float64, "float64 on the device"
            self.on_device[x.untyped_storage()] = True

    def holds(self, x):
        return x.untyped_storage() in self.on_device

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result, operands = operation(*args, **(kwargs or {})), list(tensors_in([args, kwargs]))
        if "adaptive" in str(operation) and "backward" not in str(operation) and self.holds(args[0]):
            sides = zip(args[0].shape[::-1], args[1][::-1], strict=False)
            assert all(side % cells == 0 for side, cells in sides), "adaptive pooling of sizes that do not divide"
        if any(map(self.holds, operands)) and not self.moving:
            may_mix = not self.strict or "index" in str(operation) or "pack" in str(operation)
            assert may_mix or all(self.holds(x) or not x.dim() for x in operands), f"two devices in {operation}"
            self.operations += 1
            self.put(result)
        return result


class Move(torch.autograd.Function):
    """To the other side, and the gradient back."""

    @staticmethod
    def forward(ctx, x, device):
        ctx.device, device.moving = device, True
        moved, device.moving = x.clone(), False
        if not device.holds(x):
            device.put(moved)
        return moved

    @staticmethod
    def backward(ctx, gradient):
        return Move.forward(ctx, gradient, ctx.device), None


class Moves(TorchFunctionMode):
    """A move between two CPUs reaches no operation, so it is caught above them."""

    def __init__(self, device):
        super().__init__()
        self.device = device

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, device = kwargs or {}, self.device
        if function == torch.Tensor.device.__get__:
            return DEVICE if device.holds(args[0]) else function(*args)
        if function == torch.Tensor.is_cpu.__get__:
            return not device.holds(args[0])
        assert function is not torch.Tensor.numpy or not device.holds(args[0]), "NumPy from the device"
        targets = [value for value in (*args[1:], *kwargs.values()) if isinstance(value, torch.device | torch.Tensor)]
        there = any(value == DEVICE if isinstance(value, torch.device) else False for value in targets)
        if function is torch.Tensor.to and targets and isinstance(targets[0], torch.Tensor):
            there = device.holds(targets[0])
        is_move = function is torch.Tensor.cpu or (function is torch.Tensor.to and targets and (device.strict or there))
        if is_move and there != device.holds(args[0]):
            args = (Move.apply(args[0], device), *args[1:])
        result = function(*args, **kwargs)
        if there:
            device.put(result)
        return result


@contextmanager
def like_mps(strict=True):
    device = LikeMPS(strict)
    with device, Moves(device):
        yield device
    assert device.operations > 100


def test_the_imitation_refuses_what_mps_lacks():
    x = torch.rand(1, 1, 5, 5)
    for work in (x.double, lambda: torch.nn.functional.adaptive_avg_pool2d(x, 2), lambda: x + torch.ones(5)):
        with pytest.raises(AssertionError, match=r"float64|adaptive|two devices"), like_mps() as device:
            device.put(x)
            assert x.cpu().double().dtype == torch.float64
            work()


@pytest.mark.parametrize("name", ["timm resnet", "hf gpt2", "mlp", "converted"])
def test_fit_and_assess(name):
    architecture = ARCHITECTURES[name.replace("converted", "mlp")]
    model, (train, val, x) = architecture.build(), map(architecture.inputs, (100, 100, 5))
    train, val = ([(inputs, own_logits(model, inputs).argmax(1))] for inputs in (train, val))
    model = misgiving.convert(model) if name == "converted" else model
    expected = misgiving.Monitor.fit(model, train, val).assess(x)
    with like_mps() as device:
        device.put(list(model.parameters()), list(model.buffers()))
        assert_same(misgiving.Monitor.fit(model, train, val).assess(x), expected)


@pytest.mark.parametrize("settings", ["model=envdp", "model=exvdp recipe=paper", "model=mcdropout", "model=bbb"])
def test_training_and_evaluation(settings, digits, monkeypatch):
    np.savez("few.npz", x=digits[0][:150, 7:20, 7:20], y=digits[1][:150])
    build, short = Blueprint.build, ["recipe.epochs=1", "shift=[noise,fgsm]", "statistical.sigmas=[0.1]"]
    short += ["model.samples=2"] * ("vdp" not in settings)
    with like_mps(strict=False) as device:

        def on_device(*arguments):
            device.put(list((network := build(*arguments)).parameters()))
            return network

        monkeypatch.setattr(Blueprint, "build", on_device)
        run_cli(
            "train",
            *QUICK,
            *short,
            "shift.noise.snr=10",
            "shift.fgsm.levels=0.1",
            "data.path=few.npz",
            *settings.split(),
        )


def test_tf32_is_off_until_the_last_thread_is_done():
    switch, entered, leave = torch.backends.cudnn.conv, threading.Event(), threading.Event()

    def other():
        with without_tf32():
            entered.set()
            leave.wait()

    assert switch.fp32_precision == "tf32"
    with without_tf32():
        (thread := threading.Thread(target=other)).start()
        entered.wait()
    inside = switch.fp32_precision
    leave.set()
    thread.join()
    assert (inside, switch.fp32_precision) == ("ieee", "tf32")
