"""TRUST-LAPSE's stream benchmark: long streams that switch between clean and novel inputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from misgiving.decisions.sequential import DriftTest

SEGMENT_LENGTHS = (50, 100, 200, 500, 1000, 5000)
SHIFT_PROBABILITIES = (0.2, 0.5, 0.7)
_STREAMS_AT_ONCE = 20
_CLEAN_STEPS = 1_000_000


@dataclass(frozen=True, eq=False)
class Streams:
    """`shifted` (streams, steps) is the truth. `picks` index the clean pool followed by the novel pool."""

    shifted: np.ndarray
    picks: np.ndarray
    clean_picks: np.ndarray

    @classmethod
    def draw(cls, count: int, length: int, clean: int, novel: int) -> Streams:
        generator, shifted = np.random.default_rng(0), np.empty((count, length), bool)
        picks = np.empty((count, length), np.int32)
        for stream, row in zip(shifted, picks, strict=True):
            lengths = generator.choice(SEGMENT_LENGTHS, length // min(SEGMENT_LENGTHS) + 1)
            lengths = lengths[: np.searchsorted(lengths.cumsum(), length) + 1]
            states = generator.random(len(lengths)) < generator.choice(SHIFT_PROBABILITIES)
            stream[:] = np.repeat(states, lengths)[:length]
            row[:] = np.where(
                stream, generator.integers(novel, size=length) + clean, generator.integers(clean, size=length)
            )
        return cls(shifted, picks, generator.integers(clean, size=min(_CLEAN_STEPS, count * length)))

    def run(
        self, test: DriftTest, clean: np.ndarray, novel: np.ndarray
    ) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        """The metrics, and arrays for the figures: each stream's error, and the course of one stream."""
        ranks = test.ranks(np.concatenate([clean, novel]))
        blocks = np.array_split(self.picks, -(-len(self.picks) // _STREAMS_AT_ONCE))
        alarms = np.concatenate([test.judge(ranks.take(block))[1] for block in blocks])
        errors = np.count_nonzero(alarms != self.shifted, axis=1) / alarms.shape[1]
        delays = self._delays(alarms)
        metrics = {
            "stream_error_mean": errors.mean(),
            "stream_error_p95": np.quantile(errors, 0.95),
            **{f"streams_under_{percent}_percent": (errors < percent / 100).mean() for percent in (1, 10, 20)},
            "stream_delay": np.nanmean(delays) if np.isfinite(delays).any() else np.nan,
            "stream_shifts_missed": np.isnan(delays).mean() if len(delays) else np.nan,
            "stream_false_alarms": test.judge(ranks.take(self.clean_picks))[1].mean(),
        }
        shown = int(np.argmin(np.abs(self.shifted.mean(1) - 0.5)))
        course = {"mistrust": test.judge(ranks[self.picks[shown]])[0], "shifted": self.shifted[shown]}
        return metrics, {"errors": errors, "limit": test.limits[-1], **course}

    @cached_property
    def _segments(self) -> np.ndarray:
        """(stream, start, end) of each shifted stretch."""
        streams, steps = np.nonzero(np.diff(self.shifted, axis=1, prepend=False, append=False))
        return np.stack([streams[::2], steps[::2], steps[1::2]], 1)

    def _delays(self, alarms: np.ndarray) -> np.ndarray:
        """Novel inputs that pass before the alarm, for each shifted stretch; NaN if it never comes."""
        stretches = (alarms[stream, start:end] for stream, start, end in self._segments.tolist())
        return np.array([stretch.argmax() if stretch.any() else np.nan for stretch in stretches], float)
