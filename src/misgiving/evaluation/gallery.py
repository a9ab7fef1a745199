"""Keeps pictures of the most and the least trusted inputs, so that a report needs neither the data nor the model."""

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from matplotlib import colormaps
from torch import Tensor

from misgiving.forms import Form
from misgiving.nn.spectrogram import Spectrogram, mel_edges
from misgiving.preprocessing import conform, to_bytes
from misgiving.shifts import EvaluationSet

_EACH, _LARGEST_SIDE = 10, 96
_HEIGHT, _WIDTH, _MOST_TRACES = 128, 192, 4


def _thumbnails(images: Tensor) -> np.ndarray:
    channels, *sides = images.shape[1:]
    shape = (channels, *(max(1, round(side * min(1, _LARGEST_SIDE / max(sides)))) for side in sides))
    return to_bytes(conform(images, shape)).movedim(1, -1).numpy()


def _spectrograms(clips: Tensor, rate: float) -> np.ndarray:
    hop, edges = max(1, clips.shape[2] // _WIDTH), mel_edges(60, rate / 2, 48)
    power = F.interpolate(
        Spectrogram(rate, 0.032, hop, edges, 1e-6, relative=True)(clips), (_HEIGHT, _WIDTH), mode="bilinear"
    )[:, 0]
    return colormaps["magma"]((power / power.max().clamp_min(1e-6)).flip(1).numpy(), bytes=True)[..., :3]


def _traces(signals: Tensor) -> np.ndarray:
    """The first channels, one below the other, each at its own scale."""
    x = signals[:, :_MOST_TRACES]
    x = F.interpolate(x, max(x.shape[2], 4 * _WIDTH + 1), mode="linear")
    low, high = x.aminmax(dim=2, keepdim=True)
    rows = _HEIGHT // x.shape[1]
    y = ((high - x) / (high - low).clamp_min(1e-12) * (rows - 5) + 2).round()
    pairs = torch.maximum(y[..., 1:], y[..., :-1]), -torch.minimum(y[..., 1:], y[..., :-1])  # joins the samples
    bottom, top = (F.adaptive_max_pool1d(values, _WIDTH).unsqueeze(2) for values in pairs)
    place = torch.arange(rows).view(-1, 1)
    return torch.where((place <= bottom) & (place >= -top), 30, 244).to(torch.uint8).flatten(1, 2).unsqueeze(3).numpy()


def _pictures(inputs: Tensor, form: Form) -> np.ndarray:
    if form.sample_rate is None:
        return _thumbnails(inputs)
    return _spectrograms(inputs, form.sample_rate) if form.kind == "audio" else _traces(inputs)


def gallery(sources: list[EvaluationSet], scores: pd.DataFrame, form: Form) -> dict[str, np.ndarray]:
    """`<set>/rows` are rows of the score table, from most to least trusted; `<set>/images` are N×H×W×C."""
    arrays = {}
    for source in sources:
        if source.perturb is None:
            trust = scores.loc[scores["set"] == source.name, "novelty" if source.kind == "novel" else "risk"]
            order, each = np.argsort(trust.to_numpy(), kind="stable"), max(1, min(_EACH, len(trust) // 2))
            rows = np.concatenate([order[:each], order[len(order) - each :]])
            arrays[f"{source.name}/rows"] = trust.index.to_numpy()[rows]
            arrays[f"{source.name}/images"] = _pictures(source.examples.read(rows), form)
    return arrays
