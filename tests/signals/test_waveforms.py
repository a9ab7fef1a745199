import numpy as np
import pytest
import scipy.signal
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import tone

from misgiving.data.decoding.resampling import loudest, resampled, windows
from misgiving.detectors import SignalEnergy
from misgiving.features.outputs import Outputs
from misgiving.inputs import EEG
from misgiving.inputs.signal_corruptions import CORRUPTIONS
from misgiving.nn.spectrogram import Centre, Spectrogram, mel_edges
from misgiving.shifts.attacks import attack

CUTS = st.lists(st.integers(1, 1999), max_size=5, unique=True).map(sorted)


@given(st.sampled_from([128, 173.61, 200, 512]), CUTS)
def test_resampling_gives_the_same_tone_however_the_blocks_fall(rate, cuts):
    fast, slow = 500 + tone(7, 2000 / 400, 400), tone(3, 2000 / 400, 200)
    blocks = zip(np.split(fast, cuts), np.split(slow, [cut // 2 for cut in cuts]), strict=True)
    found = np.concatenate(list(resampled(blocks, [400, 200], rate)), 1)
    expected = np.stack([500 + tone(7, 5, rate), tone(3, 5, rate)])
    assert found.shape == expected.shape
    np.testing.assert_allclose(found[:, 60:-60], expected[:, 60:-60], atol=0.01)
    assert np.abs(found - expected).max() < 1  # the offset does not ring at the ends


@given(st.integers(1, 700), CUTS)
def test_windows_and_the_loudest_stretch_against_brute_force(length, cuts):
    x = np.random.default_rng(length).normal(size=(2, 2000)) * np.hanning(2000)
    found = list(windows(np.split(x, cuts, 1), length))
    np.testing.assert_array_equal(np.concatenate(found, 1), x[:, : 2000 // length * length])
    start, clip = loudest(np.split(x, cuts, 1), length)
    np.testing.assert_array_equal(clip, x[:, start : start + length])
    assert np.square(clip).sum() >= 0.998 * np.convolve(np.square(x).sum(0), np.ones(length), "valid").max()


def test_the_spectrogram_against_scipy():
    x = np.random.default_rng(0).normal(size=900) * 30 + 1000
    found = Spectrogram(200, 0.5, 25, torch.arange(0.0, 41, 2), 1e-3, False)(torch.tensor(x).float().view(1, 1, -1))
    power = scipy.signal.spectrogram(x, 200, "hann", 100, 75, scaling="spectrum")[2] / 2
    np.testing.assert_allclose(found[0, 0], np.log(power[1:20] + 1e-3) / 4, atol=1e-3)


def test_audio_features_ignore_gain_and_a_quiet_background():
    front, word = (
        Spectrogram(8000, 0.032, 160, mel_edges(60, 3600, 32), 10**-3.5, True),
        tone(500, 1, 8000) * np.hanning(8000) ** 9,
    )
    x = torch.tensor(word).float().view(1, 1, -1)
    torch.testing.assert_close(front(x * 1e-3), front(x), atol=1e-3, rtol=0)
    torch.testing.assert_close(front(x + 1e-4 * torch.randn(x.shape)), front(x), atol=0.01, rtol=0)


def test_an_attack_is_measured_in_each_signals_own_range():
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(200, 2))
    x = torch.tensor(tone(5, 1, 200)).float() * torch.tensor([0.5, 300.0]).view(2, 1, 1)
    moved = attack(network, EEG(x.shape[1:], 100), x, torch.tensor([0, 1]), 0.01, steps=3)
    torch.testing.assert_close((moved - x).abs().amax((1, 2)), torch.tensor([0.01, 6.0]), rtol=1e-3, atol=0)


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_corruptions_grow_with_severity_at_any_scale(name):
    (corrupt, strengths), x = CORRUPTIONS[name], torch.randn(20, 2, 1000)

    def change(scale, strength):
        torch.manual_seed(0)
        return float((corrupt(scale * x, strength) / scale - x).square().mean())

    changes = [change(1, strength) for strength in strengths]
    assert changes[0] > 0 and changes == sorted(changes)
    assert change(256, strengths[2]) == pytest.approx(changes[2], rel=1e-3)


@given(st.integers(-10, 10))
def test_centring_undoes_a_move_in_time(frames):
    x = torch.nn.functional.pad(torch.rand(2, 1, 4, 9), (15, 15))
    torch.testing.assert_close(Centre()(x.roll(frames, 3)), Centre()(x), atol=1e-4, rtol=0)


def test_the_trivial_baselines():
    x = np.stack([np.pad(tone(7, 1, 100)[1:], (20, 31)), 3 * tone(7, 1.5, 100)])[:, None]
    (detector := SignalEnergy()).fitted = True
    columns = detector.columns(Outputs(torch.zeros(2, 2), {}, inputs=torch.from_numpy(x)))
    np.testing.assert_allclose(columns["signal_energy"], np.log(x.var(2, ddof=1))[:, 0])
    np.testing.assert_allclose(columns["padding"], [49 / 149, 0])
