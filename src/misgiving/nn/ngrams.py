"""The first layer of the network for text. It needs no vocabulary."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_PRIME = 2_147_483_647
_MULTIPLIERS = (1_000_003, 998_244_353, 19_260_817)
_CHARACTER_NGRAMS = (3, 4, 5)
_SPACE = 32
_STARTING_DEVIATION = 0.01  # so that an n-gram which training never saw adds next to nothing


def _folding() -> Tensor:
    """For each byte: ASCII letters in lower case, and all of ASCII but letters and digits as a space."""
    return torch.tensor(
        [ord(chr(code).lower()) if chr(code).isalnum() else _SPACE for code in range(128)] + list(range(128, 256))
    )


class HashedNgrams(nn.Module):
    """From rows of UTF-8 bytes, padded with zeros, to the summed embeddings of their hashed n-grams.

    These are words, pairs of words, and runs of 3 to 5 bytes, which also serve scripts without spaces.
    """

    def __init__(self, buckets: int, width: int) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(torch.randn(buckets, width) * _STARTING_DEVIATION)
        self.folding = nn.Buffer(_folding(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        # All texts in one row, each between spaces, so that work grows with their lengths and not with their padding.
        x = F.pad(x, (1, 1))
        rows, places = (F.pad(x[:, 1:] != 0, (0, 1)) | (x != 0) | F.pad(x[:, :-1] != 0, (1, 0))).nonzero(as_tuple=True)
        codes = self.folding[x[rows, places].long()]
        kinds = [*self._runs(codes, rows), *self._words(codes, rows)]
        return torch.stack([self._bag(hashes, owners, x.shape[0]) for hashes, owners in kinds]).sum(0)

    def _bag(self, hashes: Tensor, owners: Tensor, count: int) -> Tensor:
        """The sum over each text, divided by the root of its count."""
        sizes = owners.new_zeros(count).index_add(0, owners, torch.ones_like(owners))
        summed = F.embedding_bag(hashes % len(self.embeddings), self.embeddings, sizes.cumsum(0) - sizes, mode="sum")
        return summed / sizes.clamp_min(1).sqrt().unsqueeze(1)

    def _runs(self, codes: Tensor, rows: Tensor) -> list[tuple[Tensor, Tensor]]:
        found, hashes = [], codes
        for length in range(2, max(_CHARACTER_NGRAMS) + 1):
            hashes = (hashes * _MULTIPLIERS[0] + _later(codes, length - 1, 0)) % _PRIME
            if length in _CHARACTER_NGRAMS:
                inside = _later(rows, length - 1, -1) == rows
                found.append((hashes[inside], rows[inside]))
        return found

    def _words(self, codes: Tensor, rows: Tensor) -> list[tuple[Tensor, Tensor]]:
        letters = codes != _SPACE
        (starts,) = (~letters & _later(letters, 1, False)).nonzero(as_tuple=True)  # the space before each word
        (places,) = letters.nonzero(as_tuple=True)
        words = (~letters & _later(letters, 1, False)).cumsum(0)[places] - 1
        mixed = (codes[places] + 256 * (places - starts[words])) * _MULTIPLIERS[1] % _PRIME
        hashes = torch.zeros_like(starts).index_add(0, words, mixed * mixed % _PRIME) % _PRIME
        owners = rows[starts]
        paired = _later(owners, 1, -1) == owners
        pairs = (hashes * _MULTIPLIERS[2] + _later(hashes, 1, 0)) % _PRIME
        return [(hashes, owners), (pairs[paired], owners[paired])]


def _later(values: Tensor, steps: int, filler: int) -> Tensor:
    return F.pad(values, (0, steps), value=filler)[steps:]
