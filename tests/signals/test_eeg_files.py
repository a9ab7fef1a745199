import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyedflib
import pytest
from support import tone, write_edf

from misgiving.data import readers
from misgiving.data.collecting import collect
from misgiving.data.decoding import edf
from misgiving.data.settings import DataSettings
from misgiving.data.splits import make_splits
from misgiving.errors import ConfigError, DataError
from misgiving.inputs import EEG, Waveforms

FORM = Waveforms("eeg", (2, 400), 200.0, ["Fp1", "T7"])
CHANNELS = {"Fp1": tone(10, 20, 200, 50), "T7": tone(4, 20, 200, 80)}
TABLE = "file,start,end,label,patient\na.edf,0,4.5,rest,p1\na.edf,6,12,Seizure,p1\nsub/b.edf,2,8,rest,p2\n"


def windows_of(path, form=FORM):
    return collect(readers.read(Path(path), EEG)["all"], form)


@pytest.fixture
def recordings():
    write_edf("eeg/a.edf", CHANNELS)
    write_edf("eeg/sub/b.edf", CHANNELS)


def with_table(text, encoding="utf-8"):
    Path("eeg/labels.csv").write_bytes(text.encode(encoding))
    examples = windows_of("eeg")
    return examples.ids.tolist(), examples.labels.tolist(), examples.columns["patient"].tolist()


@pytest.mark.parametrize("name", ["many_channels.edf", "one_channel.edf"])
def test_real_files_have_the_values_that_another_reader_finds(shared, name, monkeypatch):
    monkeypatch.setattr(edf, "BLOCK_VALUES", 10_000)
    recording = edf.open_edf(shared / "data" / "edf" / name, None)
    found = np.concatenate(list(recording.blocks()), 1)
    with pyedflib.EdfReader(str(shared / "data" / "edf" / name)) as other:
        places = [other.getSignalLabels().index(channel) for channel in recording.channels]
        assert {other.getPhysicalDimension(place) for place in places} == {"uV"} and "Status" not in recording.channels
        assert recording.rates == [other.getSampleFrequency(place) for place in places]
        np.testing.assert_allclose(found, [other.readSignal(place) for place in places], atol=1e-6)


def test_names_order_units_and_rates_do_not_matter():
    clean = windows_of(write_edf("clean.edf", CHANNELS)).read()
    np.testing.assert_allclose(clean[:, 1].flatten(), CHANNELS["T7"], atol=0.01)
    other = {"ECG": tone(1, 20, 100, 0.1), "EEG T3-REF": tone(4, 20, 512, 0.08), "FP1.": tone(10, 20, 256, 0.05)}
    found = windows_of(write_edf("OTHER.EDF", other, [100, 512, 256], "mV")).read()
    np.testing.assert_allclose(found[1:-1], clean[1:-1], atol=0.2)
    np.savez(
        "volts.npz",
        x=np.stack([*CHANNELS.values()]).T[None, :, ::-1] / 1e6,
        sfreq=200,
        unit="V",
        channels=["t7", "fp1"],
    )
    np.testing.assert_allclose(windows_of("volts.npz").read(), clean, atol=0.01)


def cut_to(size):
    return lambda path: path.write_bytes(path.read_bytes()[:size])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (cut_to(0), "the file is empty"),
        (cut_to(300), "header is cut off"),
        (cut_to(-1000), "cut off: it holds 18 of 20"),
        (lambda path: path.write_text("no EDF " * 200), "header is cut off or damaged"),
        (lambda path: write_edf(path, {"Fp1": CHANNELS["Fp1"]}), "the channel T7 is missing; it has Fp1"),
        (lambda path: write_edf(path, CHANNELS, unit="degC"), "Fp1 has the unit 'degC'"),
        (lambda path: write_edf(path, {name: x[:200] for name, x in CHANNELS.items()}), "too short: it lasts 1 s"),
        (lambda path: write_edf(path, {**CHANNELS, "t7-le": CHANNELS["T7"], "Cz": CHANNELS["T7"]}), None),
    ],
)
def test_a_bad_file_is_named_with_its_cause(spoil, cause):
    spoil(path := write_edf("night.edf", CHANNELS))
    if cause is None:
        assert len(windows_of(path)) == 10
    else:
        with pytest.raises(DataError, match=f"night.edf: .*{cause}"):
            windows_of(path)


def test_a_missing_extra_is_not_taken_for_a_damaged_file(monkeypatch):
    monkeypatch.setitem(sys.modules, "edfio", None)
    with pytest.raises(ConfigError, match=r"^This needs an extra: pip install 'misgiving\[eeg\]'"):
        windows_of(write_edf("night.edf", CHANNELS))


def test_windows_lie_inside_their_intervals(recordings):
    ids, labels, patients = with_table(TABLE)
    assert ids[:5] == ["a.edf@0.00", "a.edf@2.00", "a.edf@6.00", "a.edf@8.00", "a.edf@10.00"]
    assert (labels, patients) == (["rest"] * 2 + ["Seizure"] * 3 + ["rest"] * 3, ["p1"] * 5 + ["p2"] * 3)
    np.testing.assert_allclose(windows_of("eeg").read()[2, 0], CHANNELS["Fp1"][1200:1600], atol=0.01)


@pytest.mark.parametrize(
    "text",
    [
        TABLE.replace(",", ";").replace("4.5", "4,5"),
        TABLE.replace(",", "\t"),
        "\ufeff" + TABLE.replace("\n", "\r\n,,,,\r\n\r\n"),
        "Scored in May\n"
        + TABLE.replace("file,start,end,label", " File ,Start (s),END,Label").replace("8,rest", "8,REST"),
        TABLE.replace("a.edf", "A").replace("sub/b", "SUB\\B").replace(",6,12", ",0:00:06,0:00:12"),
        'Subject,onset,duration,class,filename,note\np2,2,6,rest,b.edf,"a, b"\n'
        "p1,6,6,Seizure,a.edf\np1,0,4.5,rest,a.edf",
    ],
)
def test_a_table_as_spreadsheets_save_it(recordings, text):
    Path("eeg/results.csv").write_text("id,start,prediction\n")
    Path("eeg/ages.csv").write_text("patient,âge\n", "cp1252")
    assert with_table(text) == with_table(TABLE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("4.5", "soon"), "line 2: 'soon' is not a time"),
        (TABLE.replace(",", ";").replace("4.5", "1.200"), "line 2: '1.200' could hold a decimal mark or a thousands"),
        (TABLE.replace("4.5", "4,5"), "line 2: it has more cells"),
        (TABLE.replace(",12,", ",99,"), "line 3: 6 s to 99 s is no interval of a.edf, which lasts 20 s"),
        (TABLE.replace(",6,", ",3,"), "lines 2 and 3 overlap"),
        (TABLE.replace("Seizure", ""), "line 3: its label is empty"),
        (TABLE.replace("sub/b", "c"), "line 4: there is no EDF file 'c.edf'"),
        (TABLE.replace("Seizure,p1", "Seizure,p9"), "different patients"),
        (TABLE.replace("label", "finding"), "needs a header with the columns"),
        (TABLE.replace("end", "until"), r"needs a header with the columns file, start, end"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_line(recordings, text, cause):
    with pytest.raises(DataError, match=cause):
        with_table(text)


def test_a_row_without_times_labels_the_rest_and_a_short_interval_is_named(recordings):
    ids, labels, _ = with_table("file,start,end,label,patient\na,,,rest,p\na,5,10,fit,p\na,15,16,fit,p\n")
    assert [float(name.partition("@")[2]) for name in ids] == [0, 2, 5, 7, 10, 12, 16, 18]
    assert labels == ["rest"] * 2 + ["fit"] * 2 + ["rest"] * 4 and windows_of("eeg").left_out[0].name == "a.edf at 15 s"


def test_flat_windows_are_left_out():
    loose = {name: np.where(np.arange(4000) < 800, 0, x) for name, x in CHANNELS.items()}
    assert len(windows := windows_of(write_edf("loose.edf", loose))) == 8
    assert [name for name, cause in windows.left_out if "flat" in cause] == ["loose.edf@0.00", "loose.edf@2.00"]


def test_recordings_are_split_before_they_are_windowed():
    x = np.random.default_rng(0).normal(size=(30, 1, 2500)) * 40
    np.savez("a.npz", x=x, y=np.arange(30) % 2, sample_rate=100)
    splits = make_splits(readers.read(Path("a.npz"), EEG), EEG, DataSettings())
    recordings = [{name.partition("@")[0] for name in part.ids} for part in (splits.train, splits.val, splits.test)]
    assert sum(map(len, recordings)) == 30 and len(splits.test) == 5 * len(recordings[2]) == 30
    np.savez("a.npz", x=x / 1e6, y=np.arange(30) % 2, sample_rate=100)
    with pytest.raises(DataError, match="not in microvolts"):
        make_splits(readers.read(Path("a.npz"), EEG), EEG, DataSettings())


@pytest.mark.parametrize("name", ["night.bdf", "misnamed.edf"])
def test_a_bdf_file_gives_the_windows_of_its_edf_twin(name, monkeypatch):
    monkeypatch.setattr(edf, "BLOCK_VALUES", 2000)
    found = windows_of(write_edf("night.bdf", CHANNELS).rename(name)).read()
    np.testing.assert_allclose(found[:, 0].flatten(), CHANNELS["Fp1"], atol=1e-4)
    np.testing.assert_allclose(found, windows_of(write_edf("twin.edf", CHANNELS)).read(), atol=0.01)
    cut_to(-100)(Path(name))
    with pytest.raises(DataError, match="cut off: it holds 19 of 20"):
        windows_of(name)


@pytest.mark.parametrize(
    ("eeg", "others"),
    [
        (["FP1-F7", "T8-P8", "FT9-FT10"], ["LOC-ROC", "VNS", "ECG", "LUE-RAE", "-"]),
        (
            ["EEG FP1-REF", "EEG T1-REF", "EEG A2-REF"],
            ["EEG LOC-REF", "EEG EKG1-REF", "EEG 30-REF", "IBI", "PHOTIC-REF"],
        ),
        (["EEG Fp1-Ref", "EEG Cz-Ref", "POL T2"], ["POL DC01", "POL $A1", "POL E", "POL EMG1"]),
        (["C3-M2", "O1-M2"], ["E1-M2", "E2-M1", "Chin1-Chin2", "LAT1-LAT2", "L_Leg", "Snore", "ABD"]),
        (["E1", "E2", "E3", "E129"], ["Status"]),
        (["A1", "A2", "A32", "B1", "D7"], ["EXG1", "Status"]),
        (["LHipp1", "RAmy2"], ["EKG", "DC 3"]),
    ],
)
def test_other_leads_are_left_out_by_default(eeg, others):
    path = write_edf("all.edf", dict.fromkeys([*others[:2], *eeg, *others[2:]], CHANNELS["T7"]))
    assert edf.open_edf(path, None).channels == eeg


def test_the_events_of_tuh_and_bids_do_not_stop_class_folders():
    for name in ("rest/a", "fit/sub-01_eeg"):
        write_edf(f"eeg/{name}.edf", CHANNELS)
    Path("eeg/rest/a.csv").write_text(
        "# version = csv_v1\nchannel,start_time,stop_time,label,confidence\nFP1-F7,0,9,bckg,1\n"
    )
    Path("eeg/fit/sub-01_events.tsv").write_text("onset\tduration\ttrial_type\n1.5\t2\tfit\n")
    (part,) = readers.read(Path("eeg"), EEG).values()
    assert set(collect(part, FORM).labels) == {"rest", "fit"} and set(part.left_out) == {
        "rest/a.csv",
        "fit/sub-01_events.tsv",
    }


def test_intervals_from_excel_and_json_lines(recordings):
    expected, table = with_table(TABLE)[0], pd.read_csv("eeg/labels.csv")
    Path("eeg/labels.csv").unlink()
    table.to_excel("eeg/labels.xlsx", index=False, startrow=2)
    assert windows_of("eeg").ids.tolist() == expected
    table.to_json("eeg/labels.jsonl", orient="records", lines=True)
    assert windows_of("eeg/labels.jsonl").ids.tolist() == expected
