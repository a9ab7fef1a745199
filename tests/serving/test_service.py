import io
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from fastapi import FastAPI
from fastapi.testclient import TestClient
from support import REPOSITORY, failure, png, run_cli, scored, tone, write_class_folders, write_edf
from torch import nn

import misgiving
from misgiving.serving.app import Limits, create_app


def files_of(images, start=0):
    return [("file", (f"{start + index}.png", png(image))) for index, image in enumerate(images)]


def results(client, **request):
    answer = client.post("/assess", **request)
    assert answer.status_code == 200, answer.text
    return answer.json()["results"]


def test_concurrent_requests_are_joined_and_get_the_answers_of_score(trained_run, digits, tmp_path):
    images, monitor, sizes = digits[0][:96], misgiving.load(trained_run), []
    expected = scored(trained_run, write_class_folders(tmp_path / "files", images, ["."] * 96)).set_index("id")
    assess, outer = monitor.assess, FastAPI()
    monitor.assess = lambda batch, rate=None: sizes.append(len(batch)) or time.sleep(0.02) or assess(batch, rate)
    outer.mount("/", create_app(monitor))
    with TestClient(outer) as client, ThreadPoolExecutor(16) as pool:

        def ask(start):
            return results(client, files=[*files_of(images[start : start + 2], start), ("file", ("bad.png", b"no"))])

        answers = list(pool.map(ask, range(0, 96, 2)))
        by_json = results(client, json={"inputs": images[:2].tolist(), "ids": ["0.png", "1.png"]})
        metrics = client.get("/metrics").text
    assert max(sizes) > 2
    for start, (*rows, broken) in zip(range(0, 96, 2), answers, strict=True):
        assert [row["id"] for row in rows] == [f"{start}.png", f"{start + 1}.png"]
        assert (broken["verdict"], broken["cause"], broken["risk"], broken["prediction"]) == (
            "reject",
            "unusable",
            None,
            None,
        )
    found = pd.DataFrame([row for rows in (*answers, [*by_json, None]) for row in rows[:2]]).set_index("id")
    assert list(found) == list(expected) and found["verdict"].tolist() == expected.loc[found.index, "verdict"].tolist()
    np.testing.assert_allclose(found["risk"], expected.loc[found.index, "risk"], rtol=1e-3)
    assert (
        'misgiving_causes_total{cause="unusable"} 48.0' in metrics and 'estimated_accuracy{bound="value"} 0.' in metrics
    )


def test_inputs_that_are_kept_need_different_names(trained_run, digits):
    images = digits[0][:2]
    with TestClient(create_app(misgiving.load(trained_run), keep_inputs="kept")) as client:
        for request in ({"files": files_of(images[:1]) * 2}, {"json": {"inputs": images.tolist(), "ids": ["a", "a"]}}):
            assert "need different names" in client.post("/assess", **request).text
    assert not list(Path("kept").iterdir())


def test_limits_tokens_and_bad_bodies_are_refused(trained_run, digits):
    monitor, release = misgiving.load(trained_run), threading.Event()
    app = create_app(monitor, token="secret", limits=Limits(megabytes=0.1, inputs=3, queue=1))
    with TestClient(app, headers={"Authorization": "Bearer secret"}) as client:
        for status, request in (
            (401, {"files": files_of(digits[0][:1]), "headers": {"Authorization": "Bearer guess"}}),
            (413, {"files": files_of(digits[0][:4])}),
            (413, {"files": [("file", ("big.png", bytes(200_000)))]}),
            (413, {"content": iter([bytes(60_000)] * 2), "headers": {"Content-Type": "application/json"}}),
            (415, {"content": b"x"}),
            (400, {"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}),
            (422, {"json": {"inputs": [str(Path(__file__))]}}),
            (422, {"json": {"inputs": [[1, [2]], {}]}}),
            (422, {"json": {"inputs": digits[0][0, :3].tolist()}}),
            (422, {"files": files_of(digits[0][:1]), "params": {"stream": "../elsewhere"}}),
        ):
            assert client.post("/assess", **request).status_code == status, request
        assert client.get("/health", headers={"Authorization": ""}).json() == {"status": "ok"}
        assert client.get("/metrics", headers={"Authorization": ""}).status_code == 401
        assert "/assess" in client.get("/openapi.json").json()["paths"]
        assess, started = monitor.assess, threading.Event()
        monitor.assess = lambda *given: started.set() or (release.wait(10) and assess(*given))
        with ThreadPoolExecutor(1) as pool:
            first = pool.submit(results, client, files=files_of(digits[0][:1]))
            started.wait(10)
            assert client.post("/assess", files=files_of(digits[0][:1])).status_code == 503
            release.set()
            assert len(first.result()) == 1


def test_sound_eeg_and_embeddings(tmp_path):
    model, x = nn.Sequential(nn.Flatten(), nn.Linear(400, 2)), torch.randn(200, 1, 400)
    monitor = misgiving.Monitor.fit(model, (x[:100], model(x[:100]).argmax(1)), x[100:])
    soundfile.write(sound := io.BytesIO(), tone(300, 0.05, 8000), 8000, format="FLAC")
    recording = write_edf("night.edf", {"C3": tone(5, 6, 200)}).read_bytes()
    for kind, rate, content, starts in (("audio", 8000, sound.getvalue(), [0]), ("eeg", 200, recording, [0, 2, 4])):
        client = TestClient(create_app(monitor, preprocessing=misgiving.Waveforms(kind, (1, 400), rate)))
        rows = results(client, files=[("file", ("recording", content))])
        assert [row["start"] for row in rows] == starts and all(row["risk"] is not None for row in rows)
    outputs = misgiving.Outputs.of(x[:, 0, :8], x[:, 0, :2])
    monitor = misgiving.Monitor.from_outputs(outputs[:100], outputs.prediction[:100], outputs[100:])
    rows = results(
        TestClient(create_app(monitor)),
        json={"inputs": {"embeddings": x[:3, 0, :8].tolist(), "logits": x[:3, 0, :2].tolist()}},
    )
    assert [row["novelty"] for row in rows] == pytest.approx(monitor.assess(outputs[:3]).novelty)


def started(run):
    options = "--port", "0", "--streams", "streams", "--log", "log.csv", "--keep-inputs", "kept"
    process = subprocess.Popen(
        [sys.executable, "-m", "misgiving", "serve", run, *options], stderr=subprocess.PIPE, text=True
    )
    address = process.stderr.readline().split()[2].rstrip(";")
    assert address.startswith("http://127.0.0.1:")
    return process, httpx.Client(base_url=address, trust_env=False, params={"stream": "camera"}, timeout=30)


def test_after_a_kill_the_log_is_readable_and_streams_go_on_and_sigterm_finishes_what_was_taken(
    trained_run, digits, capsys
):
    images = np.concatenate([digits[0][:20], 255 - digits[0][20:640]])
    expected = misgiving.load(trained_run).stream().update(images)
    process, client = started(trained_run)
    try:
        rows = results(client, files=files_of(images[:22]))
        assert client.get("/health", headers={"Host": "elsewhere.example"}).status_code == 400
        process.kill()
        process.wait()
        with Path("log.csv").open("a") as log:
            log.write('2026-01-01T00:00:00,camera,"cut of')
        process, client = started(trained_run)
        with ThreadPoolExecutor(1) as pool:
            last = pool.submit(results, client, files=files_of(images[22:], 22))
            while len(list(Path("kept").iterdir())) <= 22 and not last.done():
                time.sleep(0.002)
            process.send_signal(signal.SIGTERM)
            rows += last.result()
        process.wait(30)
    finally:
        process.kill()
    assert [row["alarm"] for row in rows] == expected.alarm.tolist() and rows[30]["drift"]
    assert pd.read_csv("log.csv")["verdict"].tolist() == expected.verdict.tolist()
    run_cli("review", trained_run, "log.csv", "--inputs", "kept")
    assert "missing" not in capsys.readouterr().err
    assert "needs a token" in failure(capsys, "serve", trained_run, "--host", "0.0.0.0")


def test_the_example_on_ray_data_gives_the_rows_of_score(trained_run, digits, tmp_path):
    files = write_class_folders(tmp_path / "files", digits[0][:30], digits[1][:30])
    (files / "broken.png").write_bytes(b"no")
    subprocess.run([sys.executable, REPOSITORY / "examples/ray_archive.py", trained_run, files, "out"], check=True)
    found, expected = (
        pd.read_parquet("out").set_index("id").sort_index(),
        scored(trained_run, files).set_index("id").sort_index(),
    )
    assert found["verdict"].to_dict() == expected["verdict"].to_dict()
