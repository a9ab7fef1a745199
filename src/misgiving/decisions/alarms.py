"""Alarms that say what changed in a stream: more novel inputs, more likely errors, or only the mix of classes.

Each score is first ranked among clean inputs of its own predicted class, so that a run of one class is ordinary. Two
tests then watch the ranks: the paper's, for a shift of most inputs, and a sum of tail evidence, for a small share of
extreme ones. Repeated and neighbouring frames count once.
"""

import hashlib
import math
from dataclasses import dataclass, field, fields
from functools import cache, cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from misgiving.decisions.assessment import Assessment
from misgiving.decisions.sequential import DriftTest, limits_of, window_sums
from misgiving.decisions.thresholds import CleanScores, Rates

MEMORY = 96  # inputs, after which every alarm has cleared
NAMES = np.array(["", "novelty", "errors", "class_mix"])
_FRAMES_COMPARED = 3
_LEAST_COSINES = (0.95, 0.65)  # of two frames, without a layout to compare and with one
_MIX_WINDOW = MEMORY // 2
# Of drift_rate, for content, appearance and risk.
_RANK_BUDGETS, _TAIL_BUDGETS = (0.4, 0.15, 0.05), (0.1, 0.15, 0.05)
_GAIN_ROWS = slice(3, 6)
_CAUTION, _CAUTION_FOR_RANKS = np.array([[2.0], [2.0], [3.0]]), np.array([[1.12], [1.25], [1.4]])
_TAIL_SHARES, _GAINS = (0.04, 0.01, 0.002), np.array([0, 1, 3, 5, 7])
_FAR_BEYOND = 1.5  # the largest clean score, in units of the tail's scale
_INPUTS_FOR_A_CENTRE, _INPUTS_FOR_A_SCALE = 3, 30
_ALWAYS_COUNTED = math.log(1e4)
_WIDEST_MIX_MARGIN = 10
_NEARLY = 0.9
_EXACT_REPEAT = 1 - 1e-5


def _levels(scores: CleanScores | Assessment) -> np.ndarray:
    """Content, appearance and risk, on scales without an end: (3, inputs)."""
    risk = (scores.risk if scores.doubt is None else scores.doubt).clip(1e-300, 1 - 1e-16)
    parts = np.stack([scores.content, scores.appearance]).clip(1e-300)
    return np.vstack([parts + np.log(-np.expm1(-parts)), np.log(risk) - np.log1p(-risk)])


def _class_means(
    values: np.ndarray, predicted: np.ndarray, sizes: np.ndarray, prior: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's mean, drawn towards the overall one as if by `prior` more inputs.

    Also returns for each input the mean that its class has without it, which is how a new input meets it.
    """
    sums = np.stack([np.bincount(predicted, row, len(sizes)) for row in values]) + prior * values.mean(1, keepdims=True)
    return sums / (sizes + prior), (sums[:, predicted] - values) / (sizes[predicted] - 1 + prior)


@cache
def _tail_limit(counts: tuple[int, ...], rate: float) -> int:
    """The sum of gains that a clean window exceeds at `rate`, over all shares that these `counts` leave possible."""
    beyond = math.exp(-_FAR_BEYOND)
    weights = np.array([*counts[:-1], counts[-1] + 1 - beyond, beyond])
    shares = np.random.default_rng(0).dirichlet(weights + 1e-9, 256)
    one_step = np.zeros((len(shares), 1 + MEMORY * _GAINS[-1]))
    one_step[:, _GAINS] = shares
    sums = np.fft.irfft(np.fft.rfft(one_step) ** MEMORY, one_step.shape[1]).mean(0)
    return int((1 - sums.cumsum() <= rate).argmax())


@dataclass(frozen=True, eq=False)
class Alarms:
    """The first six arrays have a row each for content, appearance and risk.

    `reference` holds the sorted clean scores, by their classes' `centres` and `scales`.
    Two inputs are one frame if their sketches have a cosine above `same_frame`.
    """

    centres: np.ndarray
    scales: np.ndarray
    reference: np.ndarray
    rank_limits: np.ndarray
    edges: np.ndarray
    tail_limits: np.ndarray
    class_shares: np.ndarray
    mix_limit: np.ndarray
    same_frame: np.ndarray
    always_counted: np.ndarray

    @classmethod
    def calibrate(cls, clean: CleanScores, classes: int, rates: Rates) -> Alarms:
        count, sizes = len(clean.risk), np.bincount(clean.predicted, minlength=classes)
        centres, own_centres = _class_means(levels := _levels(clean), clean.predicted, sizes, _INPUTS_FOR_A_CENTRE)
        scales, own_scales = _class_means(
            np.abs(levels - own_centres) + 1e-9, clean.predicted, sizes, _INPUTS_FOR_A_SCALE
        )
        reference = np.sort((levels - own_centres) / own_scales)
        above = [int(share * count) for share in _TAIL_SHARES]
        tail_scale = (reference[:, -max(2, count // 5) :].mean(1) - reference[:, -max(2, count // 5)])[:, None]
        edges = np.hstack([reference[:, [-1 - n for n in above]], reference[:, -1:] + _FAR_BEYOND * tail_scale])
        in_bins = tuple(-np.diff([count, *above, 0]))
        return cls(
            centres,
            scales,
            reference,
            np.stack([limits_of(count, rates.window, budget * rates.drift_rate) for budget in _RANK_BUDGETS]),
            edges,
            np.array([_tail_limit(in_bins, budget * rates.drift_rate) for budget in _TAIL_BUDGETS]),
            (sizes + 1) / (count + classes),
            # The margin is for the error in the clean shares of the classes.
            np.array(min(_WIDEST_MIX_MARGIN, MEMORY * classes / count) - math.log(rates.drift_rate)),
            np.array(_same_frame(clean)),
            np.array(max(_ALWAYS_COUNTED, clean.novelty.max() + 1)),
        )

    def arrays(self) -> dict[str, np.ndarray]:
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(values.tobytes() for values in self.arrays().values())).hexdigest()

    @cached_property
    def _rank_tests(self) -> list[DriftTest]:
        return list(map(DriftTest, self.reference, self.rank_limits, strict=True))

    def steps(self, levels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """All that the tests need of each input, as rows of integers: three ranks, three gains, and the class."""
        scores = (levels - self.centres[:, predicted]) / self.scales[:, predicted]
        ranks = [test.ranks(row) for test, row in zip(self._rank_tests, scores, strict=True)]
        gains = [_GAINS[edges.searchsorted(row)] for edges, row in zip(self.edges, scores, strict=True)]
        return np.stack([*ranks, *gains, predicted])

    def judge(self, steps: np.ndarray) -> np.ndarray:
        """The place in NAMES of the alarm after each step."""
        mixed, evidence = self._mix_changed(steps[-1]), window_sums(steps[_GAIN_ROWS], MEMORY)
        sizes = np.minimum(np.arange(steps.shape[1]), self.rank_limits.shape[1] - 1)
        ranks = np.stack([test.judge(row)[0] for test, row in zip(self._rank_tests, steps, strict=False)])
        # A few classes have only a part of the clean data to be compared with, and a hard one more errors of its own.
        shifted = ranks - 0.5 > (self.rank_limits[:, sizes] - 0.5) * np.where(mixed, _CAUTION_FOR_RANKS, 1)
        content, appearance, erring = shifted | (evidence > self.tail_limits[:, None] * np.where(mixed, _CAUTION, 1))
        # Doubtful inputs are somewhat novel and novel ones doubtful, so the stronger evidence names the alarm.
        novel = (content | appearance) & ~(erring & (evidence[2] > _NEARLY * evidence[:2].max(0)))
        return np.where(novel, 1, np.where(erring, 2, 3 * mixed))

    def _mix_changed(self, predicted: np.ndarray) -> np.ndarray:
        """Whether the latest classes foretell each next one much better than their clean shares do."""
        before = sliding_window_view(np.concatenate([np.full(_MIX_WINDOW, -1), predicted]), _MIX_WINDOW)[:-1]
        same, seen = (before == predicted[:, None]).sum(1), np.minimum(np.arange(len(predicted)), _MIX_WINDOW)
        weight = 10 + len(self.class_shares) / 2
        gains = np.log((same / self.class_shares[predicted] + weight) / (seen + weight))
        return window_sums((1e6 * gains).astype(np.int64), _MIX_WINDOW) > 1e6 * self.mix_limit


def _same_frame(clean: CleanScores) -> float:
    """A cosine that few different inputs of one class reach."""
    assert clean.sketch is not None
    order = np.lexsort((np.random.default_rng(0).random(len(clean.predicted)), clean.predicted))
    cosines = (clean.sketch[order[1:]] * clean.sketch[order[:-1]]).sum(1)
    return float(np.clip(np.quantile(cosines, 0.98), _LEAST_COSINES[clean.has_convolutions], 0.99))


@dataclass(eq=False)
class AlarmState:
    """What a stream remembers for its alarms: the last steps that counted, and the last sketches."""

    alarms: Alarms
    steps: np.ndarray = field(default_factory=lambda: np.zeros((7, 0), np.int64))
    sketches: np.ndarray | None = None

    def update(self, result: Assessment, sketch: np.ndarray) -> np.ndarray:
        """The alarm after each input. A repeated frame, or one without scores, leaves it as it was."""
        usable, likeness = ~np.isnan(result.novelty), np.ones(len(result))
        likeness[usable] = self._likeness_to_the_last(sketch[usable])
        is_new = likeness <= self.alarms.same_frame
        # Inputs far from all classes can look alike without being one frame. They count for the ranks alone.
        counted = is_new | ((likeness < _EXACT_REPEAT) & (result.novelty > self.alarms.always_counted))
        added = self.alarms.steps(_levels(result)[:, counted], result.predicted[counted])
        added[_GAIN_ROWS] *= is_new[counted]
        before, steps = self.steps.shape[1], np.hstack([self.steps, added])
        self.steps = steps[:, -max(MEMORY, self.alarms.rank_limits.shape[1]) :].copy()
        places = np.append(0, self.alarms.judge(steps)) if steps.size else np.zeros(1, int)
        return NAMES[places[before + counted.cumsum()]]

    def _likeness_to_the_last(self, sketch: np.ndarray) -> np.ndarray:
        earlier = (
            np.zeros((_FRAMES_COMPARED, sketch.shape[1]), sketch.dtype) if self.sketches is None else self.sketches
        )
        frames = np.vstack([earlier, sketch])
        self.sketches = frames[-_FRAMES_COMPARED:].copy()
        cosines = [np.einsum("ij,ij->i", sketch, frames[lag : lag + len(sketch)]) for lag in range(_FRAMES_COMPARED)]
        return np.max(cosines, 0)
