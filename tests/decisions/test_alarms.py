"""Alarms on real digits."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import misgiving
from misgiving.decisions.assessment import Assessment
from misgiving.runs import Run

CLEAN, FAR = 800, 300


@pytest.fixture(scope="module")
def setting(trained_run):
    """A monitor, its test images and their labels, and the assessment of those followed by far novel ones."""
    from misgiving.data.collecting import collect
    from misgiving.data.readers import digits

    monitor, tested = misgiving.load(trained_run), Run(trained_run).scores.query("set == 'test'")
    images = collect(digits.read()["all"], monitor.kind).read()[tested["id"].astype(int).tolist()].numpy()
    noise = np.random.default_rng(0).integers(256, size=(FAR, 1, 28, 28), dtype=np.uint8)
    pool = Assessment.join([monitor.assess(images), monitor.assess(noise)], list(range(CLEAN + FAR)))
    return monitor, images, tested["label"].to_numpy(int), pool


def followed(setting, rows, stream=None):
    monitor, _, _, pool = setting
    return (stream or monitor.stream()).follow(pool[rows])


def test_clean_streams_one_class_and_repeats_flag_nothing(setting):
    random, labels = np.random.default_rng(0), setting[2]
    assert followed(setting, random.integers(CLEAN, size=50_000)).drift.mean() < 0.004
    assert followed(setting, random.integers(CLEAN, size=3000).repeat(10)).drift.mean() < 0.01
    runs = [followed(setting, np.flatnonzero(labels == label)) for label in range(8)]
    assert np.mean([run.drift.mean() for run in runs]) < 0.01
    assert all((run.alarm[30:] == "class_mix").mean() > 0.9 for run in runs)
    assert not any((run.cause[run.alarm == "class_mix"] == "drift").any() for run in runs)


def test_neighbouring_frames_count_once(setting):
    monitor, images, _, _ = setting
    frames = images[np.random.default_rng(0).permutation(CLEAN)[:200]].repeat(10, 0) / 255
    frames = (frames * np.random.default_rng(0).uniform(0.9, 1, frames.shape)).astype(np.float32)
    result = monitor.stream().update(frames)
    assert result.drift.mean() < 0.01 < (result.mistrust > monitor.calibration.drift_test.limits[-1]).mean()


def test_a_tenth_of_novel_inputs_is_found_and_the_alarm_clears(setting):
    random = np.random.default_rng(0)
    clean, far = random.integers(CLEAN, size=5000), CLEAN + random.integers(FAR, size=5000)
    assert (followed(setting, np.where(random.random(5000) < 0.1, far, clean)).alarm[300:] == "novelty").mean() > 0.9
    result = followed(setting, np.concatenate([clean[:200], far[:100], clean[200:400]]))
    assert result.drift[210:300].all() and not result.drift[:200].any() and not result.drift[400:].any()
    stopped = result.cause == "drift"
    assert set(result.verdict[stopped]) == {"flag"} and all("drifted" in reason for reason in result.reason[stopped])


def test_more_doubtful_answers_alone_are_named_errors(setting):
    pool, random = setting[3], np.random.default_rng(0)
    familiar = np.flatnonzero(pool.novelty < np.quantile(pool.novelty[:CLEAN], 0.9))
    doubtful = replace(pool, doubt=np.where(random.random(len(pool)) < 0.3, 0.99, pool.doubt))
    result = followed((*setting[:3], doubtful), random.permutation(familiar))
    assert (result.alarm[100:] == "errors").mean() > 0.9 and result.drift[100:].mean() > 0.9


@given(st.lists(st.integers(0, 400), max_size=4))
def test_any_batching_and_a_restart_give_the_same_alarms(setting, cuts):
    random, monitor = np.random.default_rng(1), setting[0]
    rows = np.concatenate([random.integers(CLEAN, size=50).repeat(2), random.integers(CLEAN + FAR, size=100)] * 2)
    stream, alarms = monitor.stream(), []
    for piece in np.split(rows, sorted(cuts)):
        alarms += followed(setting, piece, stream).alarm.tolist()
        stream.save("state.json")
        stream = monitor.stream("state.json")
    assert alarms == followed(setting, rows).alarm.tolist()
