"""Exact nearest neighbours by cosine."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.nn.products import inner_products
from misgiving.utils.batches import in_blocks

_BLOCK = 64
_ROWS_AT_ONCE, _MEMBERS_AT_ONCE = 1024, 2048  # 8 MB of similarities, which stay in the cache


class Neighbours(nn.Module):
    """`members` are unit vectors, (M, d)."""

    def __init__(self, members: Tensor) -> None:
        super().__init__()
        self.members = nn.Buffer(members)

    @classmethod
    def among(cls, features: Tensor) -> Neighbours:
        return cls(F.normalize(features, dim=1))

    def nearest(self, features: Tensor, k: int) -> Tensor:
        """The rows of the k nearest members, nearest first: (N, k)."""
        return torch.cat(
            [self._nearest(rows, min(k, len(self.members))) for rows in in_blocks(features, _ROWS_AT_ONCE)]
        )

    def cosine_distance(self, features: Tensor, k: int = 1) -> Tensor:
        """1 − cosine to the k-th nearest member, in float64. It is 1 for a vector of zeros."""
        distances = []
        for rows in in_blocks(features, _ROWS_AT_ONCE):
            norms = torch.linalg.vector_norm(rows, dim=1, keepdim=True)
            # Half the squared chord: 1 − cosine itself would cancel for close neighbours.
            chord = self.members[self.nearest(rows, k)[:, -1]].addcdiv_(rows, norms.clamp_min(1e-30), value=-1)
            distance = torch.linalg.vector_norm(chord, dim=1).double().square() / 2
            distances.append(torch.where(norms[:, 0] > 0, distance, 1.0))
        return torch.cat(distances)

    def _nearest(self, rows: Tensor, k: int) -> Tensor:
        found = [largest(inner_products(rows, members), k) for members in self.members.split(_MEMBERS_AT_ONCE)]
        places = torch.cat([index + tile * _MEMBERS_AT_ONCE for tile, (_, index) in enumerate(found)], 1)
        return places.gather(1, _top(torch.cat([values for values, _ in found], 1), k)[1])


def _top(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    return values.max(1, keepdim=True) if k == 1 else values.topk(k)


def largest(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """topk along rows. A plain maximum is many times faster, so it first finds the k blocks that can hold them."""
    width = values.shape[1]
    if width <= 2 * k * _BLOCK or torch.compiler.is_exporting():
        return values.topk(min(k, width))
    padded = F.pad(values, (0, -width % _BLOCK), value=-torch.inf) if width % _BLOCK else values
    blocks = padded.unflatten(1, (-1, _BLOCK))
    best = _top(blocks.amax(2), k)[1]
    highest, within = _top(blocks.gather(1, best.unsqueeze(2).expand(-1, -1, _BLOCK)).flatten(1), k)
    return highest, best.gather(1, within // _BLOCK) * _BLOCK + within % _BLOCK
