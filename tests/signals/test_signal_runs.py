"""Whole runs on made-up sound and EEG, and short ones on the real recordings."""

import io
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from support import BARE, QUICK, failure, metric, run_cli, scored, tone, trained, write_edf

import misgiving
from misgiving.networks.blueprint import METHODS
from misgiving.runs import find_runs

RANDOM = np.random.default_rng(0)
PITCH = {"low": 300, "high": 1200}


def beep(hertz, rate=8000, seconds=0.4):
    return tone(hertz, seconds, rate, 0.5) * np.hanning(round(seconds * rate))


def brain_wave(hertz, seconds, rate=100):
    return tone(hertz, seconds, rate, 60) + RANDOM.normal(size=round(seconds * rate)) * 20


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home, lines = tmp_path_factory.mktemp("signals"), ["file,start,end,label"]
    for name, hertz in PITCH.items():
        for index in range(100):
            (folder := home / "clips" / name / f"speaker{index % 10}").mkdir(parents=True, exist_ok=True)
            soundfile.write(folder / f"{index}.wav", beep(hertz * RANDOM.uniform(0.9, 1.1)), 8000)
    for index in range(10):
        channels = {name: np.append(brain_wave(10, 100), brain_wave(3, 50)) for name in ("C3", "C4")}
        write_edf(home / "edf" / f"{index}.edf", channels, 100)
        lines += [f"{index}.edf,,,rest", f"{index}.edf,100,150,seizure"]
    (home / "edf" / "intervals.csv").write_text("\n".join(lines))
    return home


def run_on(home, data):
    options = ["data=custom", f"data.path={home / data}", "shift=[noise,fgsm,generated,controls]", "net.width=0.25"]
    sizes = ["shift.generated.samples=5", "recipe.epochs=8", f"store={home / 'store'}"]
    run_cli("train", *QUICK, *options, *sizes, f"hydra.run.dir={home / f'{data}_run'}")
    return home / f"{data}_run"


@pytest.fixture(scope="module")
def audio_run(home):
    return run_on(home, "clips")


@pytest.fixture(scope="module")
def eeg_run(home):
    return run_on(home, "edf")


@pytest.mark.parametrize("model", METHODS)
@pytest.mark.parametrize("data", ["clips", "edf"])
def test_every_model_trains_on_signals(home, data, model):
    options = ["recipe.epochs=10", "recipe.vdp_steps=null", "net.width=0.25"]
    _, history = trained(f"model={model}", "data=custom", f"data.path={home / data}", *options)
    assert history[-1]["val/accuracy"] > 0.9


def test_a_dozen_steps_are_enough_for_batch_norm(home):
    _, history = trained(
        "model=plain", "data=custom", f"data.path={home / 'clips'}", "recipe.epochs=3", "net.width=1.0"
    )
    assert history[-1]["val/accuracy"] > 0.9


@pytest.mark.parametrize("run", ["audio_run", "eeg_run"])
def test_a_run_has_noise_attacks_controls_and_pictures(run, request):
    run = request.getfixturevalue(run)
    assert metric(run, "noise/snr=10", "model", "snr") == pytest.approx(10, abs=0.2)
    assert metric(run, "fgsm/eps=0.1", "msp", "mean") > metric(run, "test", "msp", "mean")
    assert metric(run, "controls/resampled", "novelty", "shift_auroc") == pytest.approx(0.5, abs=0.05)
    assert metric(run, "generated", "novelty", "shift_auroc") > 0.7
    assert np.load(run / "gallery.npz")["test/images"].shape[1:3] == (128, 192)
    assert "signal_energy" in (run / "report.html").read_text("utf-8")


def test_speakers_are_kept_apart(audio_run):
    test, val = (
        pd.read_parquet(audio_run / name)["speaker"].dropna() for name in ("scores.parquet", "calibration.parquet")
    )
    assert test.nunique() == 2 and not set(test) & set(val)


def test_clips_as_people_save_them(audio_run, capsys):
    Path("new").mkdir()
    soundfile.write("new/clean.wav", beep(300), 8000, "FLOAT")
    soundfile.write("new/CD.WAV", np.stack([beep(300, 44_100)] * 2, 1), 44_100, "PCM_16")
    soundfile.write("new/quiet é.flac", beep(300, 48_000) / 50, 48_000, "PCM_24")
    soundfile.write("new/long.wav", np.pad(beep(300), (16_000, 9000)), 8000, "PCM_32")
    soundfile.write("new/short.wav", beep(300, seconds=0.02), 8000)
    Path("new/empty.wav").touch()
    Path("new/cover.jpg").touch()
    for name in ("cut.wav", "cut.flac"):
        soundfile.write(f"new/{name}", RANDOM.uniform(-1, 1, 16_000), 8000)
        Path("new", name).write_bytes(Path("new", name).read_bytes()[:20_000])
    table = scored(audio_run, "new").set_index("id")
    causes = {"short.wav": "too short", "empty.wav": "empty", "cut.wav": "cut off", "cut.flac": "cut.off"}
    assert all(table.loc[[name], "reason"].str.contains(cause).all() for name, cause in causes.items())
    good = table.drop(list(causes))
    assert (
        len(good) == 4
        and (good["prediction"] == "low").all()
        and good["start"]["long.wav"] == pytest.approx(2, abs=0.01)
    )
    np.testing.assert_allclose(good["novelty"], good["novelty"]["clean.wav"], rtol=0.1)
    from_python = misgiving.load(audio_run).assess((beep(300, 44_100)[None] * 32767).astype(np.int16), 44_100)
    assert from_python.novelty[0] == pytest.approx(good["novelty"]["CD.WAV"], rel=0.01)
    assert "short.wav: too short" in failure(capsys, "score", audio_run, "new/short.wav")


def test_padding_at_the_end_changes_little(audio_run):
    monitor, clips = misgiving.load(audio_run), [beep(hertz) for hertz in (290, 310, 1150, 1250)]
    plain, padded = (monitor.assess([np.pad(clip, (0, more)) for clip in clips], 8000) for more in (0, 5000))
    assert plain.prediction.tolist() == padded.prediction.tolist() and plain.verdict.tolist() == padded.verdict.tolist()
    with pytest.raises(misgiving.MisgivingError, match="state their sample_rate"):
        monitor.calibrate(np.ones((200, 17_640)))
    assert monitor.assess(np.zeros((1, 3200))).reason.tolist() == ["the signal is silent"]
    assert len(monitor.assess(np.zeros((0, 3200)))) == len(monitor.stream().update([])) == 0


def test_calibrating_on_a_patients_own_recording_ends_the_alarm(eeg_run, capsys):
    for name in ("before.edf", "after.edf"):
        write_edf(name, {channel: 1.5 * brain_wave(10, 1000) for channel in ("C3", "C4")}, 100)
    assert scored(eeg_run, "after.edf", "monitor")["drift"].mean() > 0.9
    assert "first for after.edf at " in capsys.readouterr().err
    run_cli("calibrate", eeg_run, "before.edf", "-o", "own/bundle")
    assert scored("own", "after.edf", "monitor")["drift"].mean() < 0.1
    assert "--overwrite" in failure(capsys, "calibrate", eeg_run, "before.edf", "-o", "own/bundle")
    run_cli("score", eeg_run, "before.edf", Path("after.edf").absolute(), "-o", "both.csv")
    assert pd.read_csv("both.csv")["id"].unique().tolist() == ["before.edf", str(Path("after.edf").absolute())]


def test_sound_in_parquet(audio_run):
    soundfile.write(file := io.BytesIO(), beep(1200, 16_000), 16_000, format="FLAC")
    pq.write_table(pa.table({"audio": [{"bytes": file.getvalue(), "path": "a.flac"}]}), "clips.parquet")
    assert scored(audio_run, "clips.parquet")[["id", "prediction"]].values.tolist() == [["a.flac", "high"]]


def test_a_long_recording_is_followed_window_by_window(audio_run):
    known = [beep(hertz * RANDOM.uniform(0.95, 1.05), 16_000) for hertz in [300, 1200] * 15]
    soundfile.write("long.flac", np.concatenate([*known, RANDOM.uniform(-0.5, 0.5, 16_000 * 8)]), 16_000)
    table = scored(audio_run, "long.flac", "monitor")
    np.testing.assert_allclose(table["start"], 0.4 * np.arange(50))
    assert table["prediction"][:30].tolist() == ["low", "high"] * 15
    assert not table["drift"][:30].any() and table["drift"][40:].all()


def test_hours_of_eeg_need_no_more_memory_than_one(eeg_run, monkeypatch):
    monkeypatch.setattr("misgiving.data.decoding.edf.BLOCK_VALUES", 100_000)
    peaks = []
    for hours in (1, 4):
        write_edf("night.edf", {name: brain_wave(10, 3600 * hours, 128) for name in ("EEG C4-REF", "EEG C3-REF")}, 128)
        tracemalloc.start()
        run_cli("monitor", eeg_run, "night.edf", "-o", f"{hours}.parquet")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    table = pd.read_parquet("4.parquet")
    assert table["start"].tolist() == list(range(0, 4 * 3600, 5)) and (table["prediction"] == "rest").mean() > 0.99
    assert peaks[1] < 1.7 * peaks[0]  # how far decoding runs ahead varies; holding it all would take over twice


def test_channels_can_be_named_and_a_missing_one_is(eeg_run, capsys):
    write_edf("other.edf", {name: brain_wave(3, 20) for name in ("A1", "A2", "C3")}, 100)
    assert "other.edf: the channel C4 is missing" in failure(capsys, "monitor", eeg_run, "other.edf", "-o", "a.csv")
    assert not Path("a.csv").exists()
    assert scored(eeg_run, "other.edf", "monitor", "--channels", "A1,a2")["prediction"].tolist() == ["seizure"] * 4
    in_volts = np.stack([brain_wave(3, 5)] * 2)[None] / 1e6
    assert "not in microvolts" in misgiving.load(eeg_run).assess(in_volts).reason[0]


def test_a_network_of_ones_own_on_sound(home, monkeypatch):
    Path("mine.py").write_text(
        "import misgiving, torch\n"
        "def build():\n"
        "    torch.manual_seed(0)\n"
        "    layers = torch.nn.Conv1d(1, 8, 64, 16), torch.nn.AdaptiveMaxPool1d(1), torch.nn.Flatten()\n"
        "    network = torch.nn.Sequential(*layers, torch.nn.Linear(8, 2))\n"
        "    return network, misgiving.Waveforms('audio', (1, 3200), 8000)\n"
    )
    monkeypatch.syspath_prepend(".")
    x = np.stack([beep(300 * RANDOM.uniform(0.8, 1.2)) for _ in range(200)])[:, None].astype(np.float32)
    loaders = ([(half, np.arange(100) % 2)] for half in np.split(x, 2))
    (monitor := misgiving.Monitor.fit(__import__("mine").build()[0], *loaders)).save("own/bundle")
    soundfile.write("clip.wav", x[0, 0], 8000, "FLOAT")
    found = scored("own", "clip.wav", "score", "--model", "mine:build")
    assert found["novelty"][0] == pytest.approx(monitor.assess(x[:1]).novelty[0], rel=1e-4)


def test_spoken_digits_against_other_words_and_another_corpus(real_root):
    options = ["model=plain", f"data.root={real_root}", "shift=[held_out,fsdd,controls]", "net.width=0.25"]
    run_cli("train", "sweep=audio", *QUICK, *options, "seed=0", "recipe.epochs=6", "hydra.sweep.dir=grid")
    ((run,), _) = find_runs(Path("grid"))
    assert run.record.classes == ["eight", "five", "one", "zero"]
    assert (
        metric(run.folder, "test", "model", "accuracy") > 0.93 and metric(run.folder, "fsdd", "model", "count") == 480
    )
    assert metric(run.folder, "held_out", "novelty", "auroc") > 0.8
    assert metric(run.folder, "controls/trimmed", "padding", "shift_auroc") > 0.8
    assert metric(run.folder, "controls/trimmed", "novelty", "shift_auroc") == pytest.approx(0.5, abs=0.06)
    assert "Trusted and mistrusted" in Path("grid/report.html").read_text("utf-8")


def test_bonn_against_new_delhi(shared):
    paths = [f"data.path={shared}/data/eeg_bonn.npz", f"shift.novel.path={shared}/data/eeg_delhi.npz"]
    run_cli("train", "sweep=eeg", *QUICK, *paths, "net.width=1.0", "seed=0", "hydra.sweep.dir=grid")
    ((run,), _) = find_runs(Path("grid"))
    assert (
        metric(run.folder, "test", "model", "accuracy") > 0.95 and metric(run.folder, "novel", "model", "count") == 146
    )
    assert metric(run.folder, "novel", "novelty", "auroc") > 0.8


def test_the_generalisation_sweep_correlates_mistrust_with_accuracy(real_root, drawing):
    options = [o for o in BARE if o != "shift=none"] + [f"data.root={real_root}", "statistical.sigmas=[0.1]"]
    grid = ["net=audio_absolute", "data.train_share=0.05", "recipe.equalise=0.0", "recipe.epochs=1,2,4,8,16"]
    run_cli("train", "sweep=generalisation", *options, *grid, "scores_only=true", "hydra.sweep.dir=grid")
    assert "Does the shift AUROC on fsdd track the accuracy there?" in Path("grid/report.html").read_text("utf-8")
    assert Path("grid/figures/generalisation_fsdd.png").exists()
