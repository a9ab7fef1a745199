"""Text as a kind of input."""

import io
import random
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import BARE, QUICK, assert_same, failure, metric, run_cli, scored, trained

import misgiving
from misgiving.data import readers
from misgiving.data.readers.text_tables import TextTable
from misgiving.data.settings import DataSettings
from misgiving.data.splits import make_splits
from misgiving.errors import DataError
from misgiving.inputs import KINDS, Images, Text
from misgiving.inputs.detection import kind_at
from misgiving.inputs.text import encoded, texts_in
from misgiving.inputs.text_corruptions import CORRUPTIONS
from misgiving.networks.blueprint import METHODS
from misgiving.nn.ngrams import HashedNgrams

TOPICS = {
    "=billing": "invoice charge refund payment",
    "<b>login": "password account locked sign",
    "NA": "parcel late courier address",
}
MARKUP = '=1+1 <script>alert("x")</script> & '


def tickets(count=600):
    generator = random.Random(0)
    labels = [list(TOPICS)[number % 3] for number in range(count)]
    texts = [
        " ".join(generator.choices([*TOPICS[label].split(), "my", "please,", 'the "new"'], k=12)) for label in labels
    ]
    return pd.DataFrame({"text": [MARKUP + text for text in texts], "label": labels})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("text")
    tickets().assign(site=["north", "south"] * 300).to_csv(home / "tickets.csv", index=False)
    options = [
        "data=custom",
        f"data.path={home / 'tickets.csv'}",
        "shift.generated.samples=10",
        f"store={home / 'store'}",
    ]
    run_cli("train", *QUICK, *options, "recipe.epochs=5", f"hydra.run.dir={home / 'run'}")
    return home / "run"


def test_a_table_trains_and_its_texts_stay_text(run):
    assert metric(run, "test", "model", "accuracy") > 0.95 and metric(run, "test/site=north", "model", "count") > 30
    assert metric(run, "generated/corruption=typing_errors", "msp", "mean") > metric(run, "test", "msp", "mean")
    page = (run / "report.html").read_text("utf-8")
    assert (
        "&lt;script&gt;alert" in page
        and "&lt;b&gt;login (200)" in page
        and not re.search("<script>alert|<b>login", page)
    )
    tickets(3).to_csv("new.csv", index=False)
    run_cli("score", run, "new.csv", "-o", "out.csv")
    table = pd.read_csv("out.csv", keep_default_na=False)
    assert (
        table["prediction"].tolist() == ["'=billing", "<b>login", "NA"] and table["text"].str.startswith("'=1+1").all()
    )


def test_python_tables_files_and_stdin_give_the_same_answers(run, monkeypatch):
    texts = [*tickets(3)["text"], "Größe 猫 🙂", " ", "x" * 100_001]
    monitor = misgiving.load(run)
    expected = monitor.assess(texts)
    assert (
        expected.verdict[3:].tolist() == ["reject"] * 3
        and "empty" in expected.reason[4]
        and "too long" in expected.reason[5]
    )
    assert_same(monitor.assess(texts[1]), expected, [1])
    assert monitor.assess(pd.Series([texts[0], None, 3], dtype=object)).reason[1:].tolist() == [
        "the text is empty",
        "it is a int, and no text",
    ]
    Path("files").mkdir()
    for number, text in enumerate(texts):
        Path(f"files/{number}.TXT").write_text(text + "\r\n" * (number < 5), "utf-8-sig")
    pd.DataFrame({"id": range(6), "Complaint": texts}).to_json("new.jsonl", orient="records", lines=True)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\r\n".join(texts).encode())))
    for source, *options in (["files"], ["new.jsonl", "monitor", "--column", "complaint"], ["-", "monitor"]):
        np.testing.assert_allclose(scored(run, source, *options)["novelty"], expected.novelty, rtol=1e-4)


def test_noise_and_attacks_do_not_apply(run, capsys):
    assert "shift=fgsm does not apply to text" in failure(capsys, "evaluate", run, "shift=fgsm")
    run_cli("evaluate", run, "hydra.run.dir=again")
    assert metric("again", "test", "model", "accuracy") == metric(run, "test", "model", "accuracy")


def test_the_scorer_of_a_text_model_is_exported(run):
    monitor, free = misgiving.load(run), torch.export.Dim.DYNAMIC
    few, more = (monitor.kind.admit(list(tickets(count)["text"]))[0] for count in (2, 7))
    exported = torch.export.export(monitor.scorer, (few,), dynamic_shapes=({0: free, 1: free},)).module()
    torch.testing.assert_close(exported(more)["risk"], monitor.scorer(more)["risk"], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("model", METHODS)
def test_every_model_trains_on_text(model):
    tickets().to_csv("tickets.csv")
    _, history = trained(
        f"model={model}", "data=custom", "data.path=tickets.csv", "recipe.vdp_steps=null", "recipe.epochs=5"
    )
    assert history[-1]["val/accuracy"] > 0.9


def read(path):
    assert kind_at(Path(path), KINDS.all(), DataSettings()) is Text
    splits = make_splits(readers.read(Path(path), Text), Text, DataSettings())
    return [
        sorted(zip(texts_in(part.read()), part.labels, strict=True)) for part in (splits.train, splits.val, splits.test)
    ]


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv("set/a.csv", sep=";", encoding="utf-8-sig", lineterminator="\r\n"),
        lambda table: table.rename(columns={"text": "Sentence", "label": "CLASS"}).to_csv("set/a.tsv", sep="\t"),
        lambda table: Path("set/a.tsv").write_text(
            "Text\n\n" + table.to_csv(sep="\t", index=False, quoting=3, quotechar="'")
        ),
        lambda table: table.to_json("set/a.jsonl", orient="records", lines=True),
        lambda table: table.to_parquet("set/a.parquet"),
        lambda table: table.to_excel("set/a.xlsx", startrow=1),
    ],
)
def test_a_table_as_people_save_it(save):
    table = tickets(30).replace("^=", "", regex=True)
    table.loc[[4, 9], "text"] = '"an open quote', 'and its end"'
    table.to_csv("clean.csv", index=False)
    Path("set").mkdir()
    Path("set/README.txt").write_text("About")
    save(table)
    assert read("set") == read("clean.csv")


def test_class_folders_split_files_and_a_split_column():
    table = tickets(45).assign(split=["train"] * 30 + ["dev"] * 6 + ["test"] * 9)
    table.to_csv("one.csv", index=False)
    Path("files").mkdir()
    for split, rows in table.groupby("split"):
        rows.drop(columns="split").to_csv(f"files/{split}.csv", index=False)
        for number, row in rows.iterrows():
            Path(f"folders/{split}/{row.label}").mkdir(parents=True, exist_ok=True)
            Path(f"folders/{split}/{row.label}/{number}.txt").write_text(row.text)
    assert read("one.csv") == read("files") == read("folders") and list(map(len, read("one.csv"))) == [30, 6, 9]


def test_empty_rows_are_named_and_an_unknown_label_column_is_asked_for(capsys):
    table = tickets(300)
    table.loc[3, "text"], table.loc[5, "label"] = "", ""
    table.rename(columns={"label": "queue"}).to_csv("a.csv", index=False)
    with pytest.raises(DataError, match=r"data\.label_column\. The columns: text, queue"):
        read("a.csv")
    run_cli("train", *BARE, "model=plain", "data=custom", "data.path=a.csv", "data.label_column=queue")
    said = capsys.readouterr().err
    assert "Left out, 1 (the text is empty): 3." in said and "Left out, 1 (no label): 5." in said


def test_annotations_beside_images_are_no_text_data():
    Path("set").mkdir()
    for name in (*(f"{number}.{suffix}" for number in range(9) for suffix in ("jpg", "txt")), "classes.txt"):
        Path("set", name).touch()
    assert kind_at(Path("set"), KINDS.all(), DataSettings()) is Images


@given(st.lists(st.text("abAB1é .,", min_size=1, max_size=14).filter(str.strip), min_size=1, max_size=4))
def test_hashed_ngrams_are_those_that_python_finds(texts):
    layer = HashedNgrams(1 << 20, 1)
    torch.nn.init.ones_(layer.embeddings)
    expected = []
    for text in texts:
        plain = b" " + text.strip().encode() + b" "
        words = len(re.sub(rb"[.,]", b" ", plain).split())
        expected.append(
            sum(max(0, count) ** 0.5 for count in (words, words - 1, *(len(plain) - n + 1 for n in (3, 4, 5))))
        )
    x = Text(()).admit(texts)[0]
    np.testing.assert_allclose(layer(x)[:, 0].detach(), expected, rtol=1e-5)
    torch.nn.init.normal_(layer.embeddings)
    alone = [layer(Text(()).admit(text.replace("a", "A").replace(",", "."))[0]) for text in texts]
    torch.testing.assert_close(layer(x), torch.cat(alone))


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_a_corruption_grows_with_its_strength_and_leaves_some_text(name):
    (change, strengths), generator, texts = CORRUPTIONS[name], random.Random(0), ["set an alarm", "x"] * 200
    results = [[change(text, strength, generator) for text in texts] for strength in strengths]
    changed = [sum(new != old for new, old in zip(result, texts, strict=True)) for result in results]
    assert changed == sorted(changed) and changed[0] > 0 and all(map(all, results))


def test_a_space_that_does_not_break_is_a_space():
    assert torch.equal(encoded("my\xa0order"), encoded("my order"))


def test_a_lone_column_keeps_a_row_for_each_row():
    pd.DataFrame({"text": ["refund", "", "text", "bye"]}).to_csv("new.csv", index=False)
    (chunk,) = TextTable.of(Path("new.csv"), DataSettings(), False).chunks(None, "", False)
    assert list(zip(chunk.ids, chunk.inputs, strict=True)) == [("0", "refund"), ("1", ""), ("2", "text"), ("3", "bye")]
