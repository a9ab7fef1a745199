"""Folders and label tables as Kaggle, Hugging Face and hospitals have them."""

import io
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BARE, config_of, metric, png, run_cli, scored, write_class_folders

from misgiving.cli.train import _quoted
from misgiving.data import readers
from misgiving.data.settings import DataSettings
from misgiving.data.splits import make_splits
from misgiving.errors import ConfigError, DataError
from misgiving.inputs import KINDS, Images
from misgiving.inputs.detection import kind_at

ANIMALS = ["cat", "dog"] * 20


def image(number):
    return np.random.default_rng(number).integers(256, size=(6, 7), dtype=np.uint8)


def write(names, first=0, root="set"):
    for number, name in enumerate(names, start=first):
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_bytes(png(image(number)))
    return names


def table(path, text):
    Path("set", path).parent.mkdir(parents=True, exist_ok=True)
    Path("set", path).write_bytes(text.encode())


def rows(pattern, numbers=range(40)):
    return "".join(pattern.format(number, label=ANIMALS[number]) + "\n" for number in numbers)


def splits_of(path="set", **settings):
    settings = DataSettings(**settings)
    return make_splits(readers.read(Path(path), Images, settings), Images, settings)


def labels_of(splits):
    """By the number in each file's name."""
    parts = splits.train, splits.val, splits.test
    return {int(Path(name).stem): label for part in parts for name, label in zip(part.ids, part.labels, strict=True)}


def numbers_in(examples):
    return {int(Path(name).stem) for name in examples.ids}


def folders(pattern):
    write(
        [
            pattern.format(
                n, label=ANIMALS[n], split="train" if n < 30 else "test", long="training" if n < 30 else "test"
            )
            for n in range(40)
        ]
    )


def hugging_face():
    folders("{split}/{0}.png")
    table("train/metadata.csv", "file_name,label\n" + rows("{0}.png,{label}", range(30)))
    table("test/metadata.jsonl", rows('{{"file_name": "{0}.png", "label": "{label}"}}', range(30, 40)))


def tables_of_splits():
    folders("images/{0}.png")
    table("train.csv", "image_id,dx\n" + rows("{0},{label}", range(30)))
    table("test.csv", "image_id,dx\n" + rows("{0},{label}", range(30, 40)))


def split_column():
    folders("part_{long}ish/{0}.png")
    table(
        "meta/all.csv",
        "Set,Path,Class\n"
        + rows("Train,C:\\old\\{0}.PNG,{label}", range(30))
        + rows("TEST,{0}.jpg,{label}", range(30, 40)),
    )


@pytest.mark.parametrize(
    "make",
    [
        hugging_face,
        tables_of_splits,
        split_column,
        lambda: folders("{long}_set/{label}/{0}.png"),
        lambda: folders("archive/seg_{split}/seg_{split}/{label}/{0}.png"),
        lambda: folders("Pets-{long}-Data/{label}/{0}.png"),
        lambda: folders("{split}/images/{label}/{0}.png"),
        lambda: folders("{label}/{split}/{0}.png"),
        lambda: folders("{split}/{label}/images/{0}.png"),
    ],
)
def test_layouts_with_a_test_split(make):
    make()
    splits = splits_of()
    assert labels_of(splits) == dict(enumerate(ANIMALS)) and numbers_in(splits.test) == set(range(30, 40))
    assert splits.account.lines[0] == "Classes: cat (20), dog (20)."
    assert kind_at(Path("set"), KINDS.all(), DataSettings()) is Images


def test_a_competition_has_no_labels_for_its_test_files():
    folders("train_images/{0}.png")
    write([f"test_images/{number}.png" for number in range(5)], first=100)
    table("train.csv", "id_code,diagnosis\n" + rows("{0},{label}") + "77,cat\n")
    table("test.csv", "id_code\n0\n1\n")
    table("sample_submission.csv", "id_code,diagnosis\n0,dog\n1,dog\n")
    for path in ("set", "set/train.csv"):
        splits = splits_of(path)
        assert labels_of(splits) == dict(enumerate(ANIMALS)) and all("train_images" in name for name in splits.test.ids)
        assert "(listed, but there is no such file): 77 (train.csv, line 42)" in " ".join(splits.account.lines)
    assert "sample_submission.csv" in dict(splits_of().account.left_out)
    assert kind_at(Path("set/train.csv"), KINDS.all(), DataSettings()) is Images


TYPED = ["NA", "001", "1.0", "None"] * 10
CLEAN = "file,label,site\n" + "".join(f"{number}.png,{label},s{number % 3}\n" for number, label in enumerate(TYPED))


def as_frame():
    return pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False)


@pytest.mark.parametrize(
    "save",
    [
        *(
            lambda text=text: table("labels.csv", text)
            for text in (
                CLEAN,
                CLEAN.replace(",", ";"),
                CLEAN.replace(",", "\t"),
                CLEAN.replace(",", " | "),
                "sep=;\n" + CLEAN.replace(",", ";"),
                "\ufeff" + CLEAN.replace("\n", "\r\n"),
                CLEAN.replace("\n", "\r"),
                CLEAN.replace("file,label,site", " FILE , Label,Site")
                .replace(".png", ".PNG")
                .replace("3.PNG,None", "3.PNG,none"),
                "Labels\nexported on Monday, by hand\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
                CLEAN + CLEAN,
                "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
            )
        ),
        lambda: as_frame().to_csv("set/labels.csv"),
        lambda: as_frame().to_excel("set/Labels.xlsx", index=False, startrow=3, startcol=1, engine="openpyxl"),
        lambda: as_frame().to_parquet("set/labels.parquet"),
        lambda: table("labels.jsonl", as_frame().to_json(orient="records", lines=True).replace('"1.0"', "1.0")),
    ],
)
def test_a_table_as_people_save_it(save):
    folders("{0}.png")
    save()
    splits = splits_of()
    assert labels_of(splits) == dict(enumerate(TYPED)) and not splits.account.left_out
    assert splits.test.columns["site"].tolist() == [f"s{int(Path(name).stem) % 3}" for name in splits.test.ids]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("label", "finding"), "data.label_column. The columns: file, finding, site"),
        (CLEAN.replace("label,site", "class,target"), "several columns that could be meant: class, target"),
        (CLEAN + "3.png,NA,s0\n", "line 42: it labels 3.png 'NA', but labels.csv says 'None'"),
        (CLEAN.replace("site", "split"), "line 2: its split is 's0'"),
        (CLEAN.replace("2.png,1.0", "2.png,1,0"), "line 4: it has more cells"),
        (CLEAN.replace("2.png,1.0", '2.png,"1.0'), "a quote is not closed"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(text, cause):
    folders("{0}.png")
    Path("set/labels.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    with pytest.raises(DataError, match=cause):
        splits_of()


def test_settings_name_other_columns_and_a_patient_column_groups():
    folders("{0}.png")
    table(
        "../notes/index.csv",
        "Scan,Finding,Patient ID\n" + "".join(f"../set/{n}.png,{ANIMALS[n]},{n // 4}\n" for n in range(40)),
    )
    splits = splits_of("notes/index.csv", file_column="scan", label_column="Finding")
    assert labels_of(splits) == dict(enumerate(ANIMALS))
    assert not {n // 4 for n in numbers_in(splits.train)} & {n // 4 for n in numbers_in(splits.test)}


def test_a_short_list_beside_class_folders_changes_no_label_and_further_columns_join():
    folders("{label}/{0}.png")
    table("doubtful.csv", "file,label\n0.png,dog\n")
    table("sites.csv", "file,site\n" + rows("{0}.png,north"))
    splits = splits_of()
    assert labels_of(splits) == dict(enumerate(ANIMALS)) and set(splits.test.columns["site"]) == {"north"}
    assert [name for name, _ in splits.account.left_out] == ["doubtful.csv"]


def test_folders_that_are_only_splits_are_no_classes():
    folders("{split}/{0}.png")
    with pytest.raises(DataError, match="has no label"):
        splits_of()


def test_recurring_subfolders_need_a_choice():
    write([f"{('north', 'south')[n < 20]}/{ANIMALS[n]}/{n}.png" for n in range(40)])
    with pytest.raises(DataError, match=r"north, south, or cat, dog inside them.*data\.class_level=2"):
        splits_of()
    assert labels_of(splits_of(class_level=2)) == dict(enumerate(ANIMALS))
    assert splits_of(class_level=1, group="id").classes == ["north", "south"]


@pytest.mark.parametrize("patient", [lambda n: f"patient{n // 4}", lambda n: f"{ANIMALS[n]} of {'abcdefghij'[n // 4]}"])
def test_a_patients_folder_stays_in_one_split(patient):
    write([f"{ANIMALS[n]}/{patient(n)}/{n}.png" for n in range(40)])
    splits = splits_of()
    patients = [set(map(patient, numbers_in(part))) for part in (splits.train, splits.val, splits.test)]
    assert sum(map(len, patients)) == len(set.union(*patients)) and "subfolders to train" in splits.account.description


def test_copies_stay_in_one_split_and_those_with_other_labels_are_named():
    folders("{label}/{0}.png")
    write([f"{ANIMALS[n]}/{100 + n}.png" for n in range(20)])
    write(["dog/200.png"])
    splits = splits_of()
    for part in (splits.train, splits.val, splits.test):
        assert {n % 100 for n in numbers_in(part) if n % 100 < 20} == {
            n - 100 for n in numbers_in(part) if 100 <= n < 200
        }
    assert len(labels_of(splits)) == 61 and "Copies: 21 inputs" in " ".join(splits.account.lines)
    assert "dog/200.png (dog) = cat/0.png (cat)" in splits.account.notes[-1]


def test_what_given_splits_share_with_training_is_left_out_of_them():
    write([f"train/{ANIMALS[n]}/p{n // 4}/{n}.png" for n in range(40)])
    write([f"test/{ANIMALS[n]}/p{9 + n // 2}/{100 + n}.png" for n in range(12)], first=100)
    write(["test/cat/p99/200.png"])
    write([f"val/{ANIMALS[n]}/p{n // 4}/{300 + n}.png" for n in range(12)], first=300)
    splits = splits_of()
    assert numbers_in(splits.test) == set(range(102, 112)) and max(numbers_in(splits.val)) < 40
    assert dict(splits.account.left_out)["test/cat/p99/200.png"] == "a copy of an input in training"


def test_a_folder_with_copies_reports_the_accuracy_of_one_without(digits):
    """A third of the labels are wrong, so that a network could only get them right from a copy."""
    x, y = digits[0][:600, 8:20, 8:20], np.where(np.arange(600) % 3, digits[1][:600], digits[1][600:1200])
    write_class_folders(Path("plain"), x, y)
    write_class_folders(Path("copied"), [*x, *x[:300]], [*y, *y[:300]])
    for name in ("plain", "copied"):
        run_cli(
            "train",
            *BARE,
            "model=plain",
            "data=custom",
            f"data.path={name}",
            "net=mlp",
            "net.width=1",
            "recipe.epochs=60",
            "recipe.erase=0",
            "recipe.crop=0",
            f"hydra.run.dir={name}_run",
        )
    low, high = (metric("plain_run", "test", "model", f"accuracy_{end}") for end in ("low", "high"))
    assert low < metric("copied_run", "test", "model", "accuracy") < high
    assert "Copies: 300 inputs" in Path("copied_run/report.html").read_text("utf-8")


def write_parquet(path, numbers, labels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    cells = [{"bytes": png(image(number)), "path": f"{number}.png"} for number in numbers]
    pq.write_table(pa.table({"image": cells, "label": labels}), path)


def test_a_repository_with_several_configs_is_refused_with_the_choices():
    for config in ("full", "cropped"):
        write_parquet(f"set/{config}/train-00000-of-00001.parquet", range(40), ANIMALS)
    with pytest.raises(DataError, match="Choose one of: set/cropped, set/full"):
        splits_of()
    assert splits_of("set/full").classes == ["cat", "dog"]


@pytest.mark.parametrize("together", [False, True])
def test_the_label_minus_one_is_no_class(together):
    write_parquet("set/train.parquet", range(40), [number % 3 for number in range(40)])
    write_parquet(f"set/{'train2' if together else 'test'}.parquet", range(40, 50), [-1] * 10)
    write(["preview.png"])
    splits = splits_of()
    assert splits.classes == ["0", "1", "2"] and set(labels_of(splits)) == set(range(40))
    assert {name for name, _ in splits.account.left_out} == {"preview.png", *(f"{n}.png" for n in range(40, 50))}


def test_classes_and_paths_are_what_the_user_wrote():
    write([f"{('01', '02', '03', '1.10')[n % 4]}/{n}.png" for n in range(40)], root="2024_01")
    data = config_of(*(_quoted(word, False) for word in ("data.path=2024_01", "data.held_out=[1,1.10]")))["data"]
    assert splits_of(data["path"], held_out=data["held_out"]).classes == ["02", "03"]
    assert splits_of(data["path"], known=[2, 3]).classes == ["02", "03"]
    with pytest.raises(ConfigError, match="names '0'"):
        splits_of(data["path"], held_out=[0])
    write([f"{('cat', 'Cat', 'a', 'A')[n % 4]}/{n}.png" for n in range(40)])
    assert splits_of().classes == ["A", "a", "Cat"]


def test_damaged_files_are_all_named_and_can_be_skipped():
    folders("{label}/{0}.png")
    for name in ("cat/50.png", "dog/51.png"):
        Path("set", name).write_bytes(b"")
    with pytest.raises(DataError, match=r"cat/50\.png: unreadable.*Also unusable: dog/51\.png.*skip_unreadable"):
        splits_of()
    assert [name for name, _ in splits_of(skip_unreadable=True).account.left_out] == ["cat/50.png", "dog/51.png"]


CONTENTS = {
    ".png": lambda n: png(image(n)),
    ".JPG": lambda n: png(image(n % 3)),
    "": lambda n: png(image(n)) if n % 2 else b"read me",
    ".npy": lambda n: b"\x93NUMPY",
    ".gif": lambda n: b"GIF89a",
    ".dcm": lambda n: b"",
    ".csv": lambda n: b"a,b\n1,2\n",
    ".txt": lambda n: b"notes",
    ".jpeg": None,  # a link that leads nowhere
}
STRAYS = st.lists(
    st.tuples(st.sampled_from(["", "cat", "dog", "fox", ".cache"]), st.sampled_from(list(CONTENTS))), max_size=12
)


@given(STRAYS)
def test_every_file_is_used_or_named_and_every_input_has_its_row(trained_run, strays):
    with tempfile.TemporaryDirectory() as root:
        names = write([f"{ANIMALS[n]}/{n}.png" for n in range(12)], 1000, root)
        for number, (folder, suffix) in enumerate(strays, start=100):
            (path := Path(root, folder, f"{number}{suffix}")).parent.mkdir(exist_ok=True)
            path.write_bytes(CONTENTS[suffix](number)) if CONTENTS[suffix] else path.symlink_to("nowhere")
            names.append(".cache" if folder == ".cache" else path.relative_to(root).as_posix())
        splits = splits_of(root, skip_unreadable=True)
        used = [name for part in (splits.train, splits.val, splits.test) for name in part.ids]
        assert sorted([*used, *(name for name, _ in splits.account.left_out)]) == sorted(set(names))
        inputs = [
            n for n in names if Path(n).suffix.lower() in Images.suffixes or (Path(n).name.isdigit() and int(n[-1]) % 2)
        ]
        Path(root, "broken.parquet").write_bytes(b"PAR1")
        write_parquet(Path(root, "more.parquet"), [900], [0])
        assert sorted(scored(trained_run, root)["id"]) == sorted([*inputs, "900.png"])


def test_a_run_of_the_first_release_keeps_its_split(digits):
    """Its record is imitated. It split neither by subfolders nor by copies, and knew no label tables."""
    x, y = np.concatenate([digits[0][:150]] * 2), np.tile(digits[1][:150] % 2, 2)
    write_class_folders(Path("set"), x, [f"{label}/p{n % 7}" for n, label in enumerate(y)])
    shutil.copy(next(Path("set/0").rglob("*.png")), "set/0/no_extension")
    table("labels.csv", "file,label\n" + "".join(f"{n}.png,{n % 3}\n" for n in range(300)))
    run_cli("train", *BARE, "model=plain", "data=custom", "data.path=set", "data.rules=1", "hydra.run.dir=old")
    record = json.loads(Path("old/run.json").read_text())
    record["config"]["recipe"]["shift"] = record["config"]["recipe"].pop("crop")
    del record["config"]["data"]["rules"]
    Path("old/run.json").write_text(json.dumps(record | {"format": 1, "overrides": []}))
    run_cli("evaluate", "old", "hydra.run.dir=again")
    old, again = (pd.read_parquet(f"{name}/scores.parquet") for name in ("old", "again"))
    assert again["id"].tolist() == old["id"].tolist() and len(again) == 60 and "subfolder" not in again
    assert "0/no_extension" in pd.read_csv("again/left_out.csv")["name"].tolist()


ONE_HOT = "".join(f"{n},{1 - n % 2}.0,{n % 2}.0\n" for n in range(40))


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("images_{long}/{0}.png", "Image Index,Finding Labels\n" + rows("{0}.png,{label}")),
        ("images/{0}.png", "image,cat,dog\n" + ONE_HOT),
        ("part_{0}/{0}.png", "image,cat,dog\n" + ONE_HOT),
        ("{label}/{0}.png", "file,x,y,w,h\n" + rows("{0}.png,1,{0},4,4")),
        ("part{0}/{0}.png", "file,label\n" + "".join(f"a{n}.png,fox\n" for n in range(300)) + rows("{0}.png,{label}")),
    ],
)
def test_tables_of_well_known_sets(pattern, text):
    folders(pattern)
    table("labels.csv", text)
    assert labels_of(splits_of()) == dict(enumerate(ANIMALS))


def test_a_table_of_some_files_decides_where_the_folders_only_store_them():
    folders("images/{0}.png")
    folders("masks/{0}_mask.png")
    table("labels.csv", "file,label\n" + rows("{0}.png,{label}", range(30)))
    assert labels_of(splits_of()) == labels_of(splits_of("set/labels.csv")) == dict(enumerate(ANIMALS[:30]))


@pytest.mark.parametrize(
    ("text", "settings", "cause"),
    [
        (rows("{0}.png,{label}"), {}, "needs a header.*first row: 0.png, cat.*data.class_level=1"),
        ("file,finding\n" + rows("{0}.png,{label}"), {}, "data.label_column. The columns: file, finding"),
        ("file,label\n" + rows("{0}.png,{label}"), {"label_column": "grade"}, "is 'grade', but the columns are"),
        ("id,photo,label\n" + rows("{0},1{0}.png,{label}", range(4)), {}, "id and photo name different files"),
    ],
)
def test_numbered_folders_never_become_the_classes_in_place_of_a_table(text, settings, cause):
    write([f"batch{n % 2}/{n}.png" for n in range(40)])
    table("labels.csv", text)
    with pytest.raises(DataError, match=cause):
        splits_of(**settings)


def test_tables_must_agree_on_the_column_of_labels():
    folders("images/{0}.png")
    table("train.csv", "file,label,category\n" + rows("{0},{label},pet", range(30)))
    table("test.csv", "file,category\n" + rows("{0},pet", range(30, 40)))
    with pytest.raises(DataError, match="has the column label, but another table has only category"):
        splits_of()
    assert set(labels_of(splits_of(label_column="label"))) == set(range(30))


@pytest.mark.parametrize("folder", ["test", "test/unknown"])
def test_test_files_get_no_labels_from_the_training_table(folder):
    write([f"train/{n}.png" for n in range(30)])
    write([f"{folder}/{n}.png" for n in range(40)], first=100)
    table("train.csv", "id,label\n" + rows("{0},{label}"))
    assert all(name.startswith("train/") for name in splits_of().test.ids)


def patient_column_of_one_row():
    write([f"{ANIMALS[n]}/patient{n // 4}/{n}.png" for n in range(40)])
    table("notes.csv", "file,patient\n0.png,p0\n")


def dicom_files():
    for n in range(40):
        data = pydicom.Dataset()
        data.SOPClassUID, data.PatientID = pydicom.uid.SecondaryCaptureImageStorage, f"SECRET{n // 4}"
        data.set_pixel_data(image(n), "MONOCHROME2", 8)
        Path("set", ANIMALS[n]).mkdir(parents=True, exist_ok=True)
        data.save_as(f"set/{ANIMALS[n]}/{n}.dcm", enforce_file_format=True)


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (lambda: write([f"{8860 + n // 4}/{ANIMALS[n]}/{n}.png" for n in range(40)]), {"class_level": 2}),
        (patient_column_of_one_row, {}),
        (dicom_files, {}),
    ],
)
def test_patients_are_found_above_the_classes_and_in_the_files(make, settings):
    make()
    splits = splits_of(**settings)
    assert sum(len({n // 4 for n in numbers_in(part)}) for part in (splits.train, splits.val, splits.test)) == 10
    assert "secret" not in str(splits.train.columns).lower()


def test_unknown_patients_are_not_one_patient():
    folders("{0}.png")
    table(
        "labels.csv",
        "file,label,patient\n" + rows("{0},{label},NA", range(30)) + rows("{0},{label},{0}", range(30, 40)),
    )
    assert len(splits_of().test) == 8


def test_a_class_can_be_called_train():
    write([f"{('bus', 'train')[n % 2]}/trip {n}/{n}.png" for n in range(40)])
    with pytest.raises(DataError, match=r"data\.class_level=1"):
        splits_of()
    assert splits_of(class_level=1).classes == ["bus", "train"]


def test_another_site_is_scored_without_copies_of_the_training_data():
    folders("{label}/{0}.png")
    shutil.copytree("set", "site")
    write([f"{ANIMALS[n]}/{100 + n}.png" for n in range(6)], first=100, root="site")
    shift = "shift=labelled", "shift.labelled.path=site"
    run_cli("train", *BARE, "model=plain", "data=custom", "data.path=set", *shift, "hydra.run.dir=run")
    ids = pd.read_parquet("run/scores.parquet").groupby("set", observed=True)["id"].agg(set)
    assert ids["labelled"] == ids["test"] | {f"{ANIMALS[n]}/{100 + n}.png" for n in range(6)}
    assert "Left out, 32 (a copy of an input in training" in Path("run/report.html").read_text("utf-8")


def test_a_table_to_score_needs_neither_clear_labels_nor_clear_names(trained_run):
    write(["a/0.png", "b/0.png", "a/1.png"])
    table("list.csv", "file,label,labels\n1.png,x,y\n0.png,x,z\n")
    assert scored(trained_run, "set/list.csv")["id"].tolist() == ["a/1.png", "a/0.png", "b/0.png"]
