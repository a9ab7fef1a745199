"""The matrix product that feature detectors and curvatures spend their time in."""

import torch
import torch.nn.functional as F
from torch import Tensor

_WORTH_REORDERING = 64


def inner_products(rows: Tensor, others: Tensor) -> Tensor:
    """rows @ others.T, as a 1 × 1 convolution: on AMD processors that runs about twice as fast as torch's matmul."""
    if torch.compiler.is_exporting() or len(rows) < _WORTH_REORDERING or not others.numel():
        return rows @ others.T
    image = rows.contiguous().view(2 - len(rows) % 2, -1, 1, rows.shape[1]).permute(0, 3, 1, 2)
    return F.conv2d(image, others[:, :, None, None]).permute(0, 2, 3, 1).reshape(len(rows), -1)
