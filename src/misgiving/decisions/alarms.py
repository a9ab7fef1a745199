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

from misgiving.decisions.sequential import DriftTest, limits_of, window_sums
from misgiving.decisions.thresholds import CleanScores, Rates

MEMORY = 90  # inputs, after which every alarm has cleared
NAMES = np.array(["", "novelty", "errors", "class_mix"])
_FRAMES_COMPARED = 3
SKETCH_VIEW = 48  # values; a second view shows the layout, in which different inputs differ more surely
_LEAST_COSINES = (0.95, 0.65)  # of two frames, with one view and with two
_MIX_WINDOW = MEMORY // 2
# Of drift_rate, for novelty and for risk.
_RANK_BUDGETS, _TAIL_BUDGETS = (0.45, 0.15), (0.25, 0.15)
_TAIL_SHARES, _GAINS = (0.04, 0.01, 0.002), np.array([0, 1, 3, 5, 7])
_FAR_BEYOND = 1.5  # the largest clean score, in units of the tail's scale
_INPUTS_FOR_A_CLASS_CENTRE, _INPUTS_FOR_A_CLASS_SCALE = 3, 30
_ALWAYS_COUNTED = math.log(1e4)
_MIX_MARGIN = 1.0  # for the error in the clean shares of the classes
_CLEARLY_MORE = 1.15


def _levels(risk: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    """Both scores on scales without an end: (2, inputs)."""
    risk = risk.clip(1e-300, 1 - 1e-16)
    return np.stack([novelty + np.log(-np.expm1(-novelty.clip(1e-300))), np.log(risk) - np.log1p(-risk)])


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
    """The first six arrays have a row for novelty and one for risk.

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
    def calibrate(cls, clean: CleanScores, classes: int, rates: Rates) -> "Alarms":
        levels, predicted, count = _levels(clean.risk, clean.novelty), clean.predicted, len(clean.risk)
        sizes, overall = np.bincount(predicted, minlength=classes), levels.mean(1, keepdims=True)
        sums = np.stack([np.bincount(predicted, row, classes) for row in levels - overall])
        centres = overall + sums / (sizes + _INPUTS_FOR_A_CLASS_CENTRE)
        # Each from the centre that its class has without it, as a new input is.
        others = (sums[:, predicted] - (levels - overall)) / (sizes[predicted] - 1 + _INPUTS_FOR_A_CLASS_CENTRE)
        offsets = levels - overall - others
        usual = np.abs(offsets).mean(1, keepdims=True) + 1e-9
        spreads = np.stack([np.bincount(predicted, row, classes) for row in np.abs(offsets)])
        scales = (spreads + _INPUTS_FOR_A_CLASS_SCALE * usual) / (sizes + _INPUTS_FOR_A_CLASS_SCALE)
        reference = np.sort(offsets / scales[:, predicted])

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
            np.array(_MIX_MARGIN - math.log(rates.drift_rate)),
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
        return list(map(DriftTest, self.reference, self.rank_limits))

    def steps(self, risk: np.ndarray, novelty: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """All that the tests need of each input, as rows of integers: two ranks, two gains, and the class."""
        scores = (_levels(risk, novelty) - self.centres[:, predicted]) / self.scales[:, predicted]
        ranks = [test.ranks(row) for test, row in zip(self._rank_tests, scores, strict=True)]
        gains = [_GAINS[edges.searchsorted(row)] for edges, row in zip(self.edges, scores, strict=True)]
        return np.stack([*ranks, *gains, predicted])

    def judge(self, steps: np.ndarray) -> np.ndarray:
        """The place in NAMES of the alarm after each step."""
        evidence = window_sums(steps[2:4], MEMORY)
        shifted = [test.judge(ranks)[1] for test, ranks in zip(self._rank_tests, steps[:2], strict=True)]
        novel, erring = shifted | (evidence > self.tail_limits[:, None])
        # Doubtful inputs are somewhat novel and novel ones doubtful, so the stronger evidence names the alarm.
        novel &= ~(erring & (evidence[1] > _CLEARLY_MORE * evidence[0]))
        return np.where(novel, 1, np.where(erring, 2, 3 * self._mix_changed(steps[4])))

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
    return float(np.clip(np.quantile(cosines, 0.98), _LEAST_COSINES[clean.sketch.shape[1] > SKETCH_VIEW], 0.99))


@dataclass(eq=False)
class AlarmState:
    """What a stream remembers for its alarms: the last steps that counted, and the last sketches."""

    alarms: Alarms
    steps: np.ndarray = field(default_factory=lambda: np.zeros((5, 0), np.int64))
    sketches: np.ndarray | None = None

    def update(self, risk: np.ndarray, novelty: np.ndarray, predicted: np.ndarray, sketch: np.ndarray) -> np.ndarray:
        """The alarm after each input. A repeated frame, or one without scores, leaves it as it was."""
        counted = ~np.isnan(novelty)
        counted[counted] = ~self._repeats(sketch[counted]) | (novelty[counted] > self.alarms.always_counted)
        before = self.steps.shape[1]
        steps = np.hstack([self.steps, self.alarms.steps(risk[counted], novelty[counted], predicted[counted])])
        self.steps = steps[:, -max(MEMORY, self.alarms.rank_limits.shape[1]) :].copy()
        places = np.append(0, self.alarms.judge(steps)) if steps.size else np.zeros(1, int)
        return NAMES[places[before + counted.cumsum()]]

    def _repeats(self, sketch: np.ndarray) -> np.ndarray:
        earlier = (
            np.zeros((_FRAMES_COMPARED, sketch.shape[1]), sketch.dtype) if self.sketches is None else self.sketches
        )
        frames = np.vstack([earlier, sketch])
        self.sketches = frames[-_FRAMES_COMPARED:].copy()
        cosines = [np.einsum("ij,ij->i", sketch, frames[lag : lag + len(sketch)]) for lag in range(_FRAMES_COMPARED)]
        return np.max(cosines, 0) > self.alarms.same_frame
