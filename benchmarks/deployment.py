"""The exported file and the service, against the bare model: `python benchmarks/deployment.py [export|service|soak]`.

The networks have random weights. The clients share the machine with the service.
"""

import asyncio
import io
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import numpy as np
import onnxruntime
import psutil
import timm
import torch
import uvicorn
from fastapi import FastAPI, UploadFile
from PIL import Image
from timing import print_table, race
from torchvision.transforms import v2

import misgiving
from misgiving.networks import Blueprint
from misgiving.serving.app import create_app

CLIENTS, SECONDS, SOAK_REQUESTS = 16, 8, 50_000
MODELS = {
    "digits": (lambda: Blueprint("plain", "compact", (1, 32, 32), 10, width=0.25).build(), 1, 32),
    "ResNet-18": (lambda: timm.create_model("resnet18", num_classes=10), 3, 160),
}
TO_TENSOR = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])


def images(name: str, count: int) -> torch.Tensor:
    _, channels, side = MODELS[name]
    return torch.nn.functional.interpolate(torch.randint(256, (count, channels, 8, 8)) / 255, side)


def network(name: str) -> torch.nn.Module:
    torch.manual_seed(0)
    return MODELS[name][0]().eval()


def fitted(name: str) -> tuple[torch.nn.Module, misgiving.Monitor]:
    model = network(name)
    with torch.no_grad():
        batches = [(x, model(x).argmax(1)) for x in images(name, 700).split(25)]
    return model, misgiving.Monitor.fit(model, batches[:20], batches[20:])


def png(image: torch.Tensor) -> bytes:
    v2.functional.to_pil_image((image * 255).round().byte()).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def export(home: Path) -> None:
    model, monitor = fitted("ResNet-18")
    monitor.export(home / "monitor.onnx")
    free = ({0: torch.export.Dim.DYNAMIC},)
    torch.onnx.export(model, (images("ResNet-18", 2),), home / "bare.onnx", dynamic_shapes=free, verbose=False)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # an idle session would slow the other
    sessions = {name: onnxruntime.InferenceSession(home / f"{name}.onnx", options) for name in ("bare", "monitor")}

    def row(count: int) -> list[object]:
        x = images("ResNet-18", count).numpy()
        calls = {name: lambda s=s: s.run(None, {s.get_inputs()[0].name: x}) for name, s in sessions.items()}
        bare, ours = race(calls, 4).values()
        return [count, f"{1000 * bare:.3g} ms", f"{ours / bare:.2f}×"]

    print_table(["Batch", "ResNet-18 in ONNX Runtime", "The exported monitor"], map(row, (1, 32)))


def plain_app(model: torch.nn.Module) -> FastAPI:
    app = FastAPI()

    @app.post("/assess")
    def assess(file: UploadFile) -> dict:
        with torch.no_grad():
            return {"prediction": model(TO_TENSOR(Image.open(file.file))[None]).argmax().item()}

    return app


def serve(name: str, bundle: str, port: str) -> None:
    misgiving.keep_freed_memory()
    model = network(name)
    app = create_app(misgiving.load(bundle, model), preprocessing=TO_TENSOR) if bundle else plain_app(model)
    uvicorn.run(app, port=int(port), log_level="error")


@contextmanager
def running(name: str, bundle: Path | str) -> Iterator[tuple[str, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([sys.executable, __file__, "serve", name, bundle, str(port)]) as server:
        try:
            while server.poll() is None and not _listens(port):
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/assess", psutil.Process(server.pid)
        finally:
            server.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def ask(address: str, files: Iterator[tuple[str, bytes]]) -> dict[str, tuple[int, bytes]]:
    """One request for each file, by all clients at once."""
    answers = {}

    async def client() -> None:
        async with aiohttp.ClientSession() as session:
            for name, content in files:
                form = aiohttp.FormData()
                form.add_field("file", io.BytesIO(content), filename=name)
                async with session.post(address, data=form) as answer:
                    answers[name] = answer.status, await answer.read()

    async def clients() -> None:
        await asyncio.gather(*(client() for _ in range(CLIENTS)))

    asyncio.run(clients())
    return answers


def requests_a_second(name: str, bundle: Path | str) -> float:
    content = png(images(name, 1)[0])
    with running(name, bundle) as (address, _):
        for seconds in (2, SECONDS):  # the first round warms up
            start = time.perf_counter()
            numbers = iter(lambda start=start, seconds=seconds: min(time.perf_counter() - start, seconds), seconds)
            answers = ask(address, ((f"{number}.png", content) for number in numbers))
            rate = len(answers) / (time.perf_counter() - start)
    assert {status for status, _ in answers.values()} == {200}
    return rate


def service(home: Path) -> None:
    def row(name: str) -> list[str]:
        fitted(name)[1].save(home / name)
        plain, ours = (requests_a_second(name, bundle) for bundle in ("", home / name))
        return [name, f"{plain:,.0f}", f"{ours / plain:.2f}×"]

    print_table(["Model", "Requests a second of a plain route", "The service"], map(row, MODELS))


def soak(home: Path) -> None:
    """Every hundredth file is broken, and every thousandth too large."""
    monitor, x = fitted("digits")[1], images("digits", 997)
    monitor.save(home / "soak")
    files, expected, memory, right = [png(image) for image in x], monitor.assess(x).novelty, [], 0

    def content(number: int) -> bytes:
        return files[number % 997] if number % 100 else b"broken" if number % 1000 else bytes(33 * 2**20)

    with running("digits", home / "soak") as (address, server):
        for part in np.array_split(np.arange(SOAK_REQUESTS), 10):
            for name, (status, body) in ask(address, ((str(number), content(number)) for number in part)).items():
                if int(name) % 1000 == 0:
                    right += status == 413
                    continue
                (row,) = json.loads(body)["results"]
                is_own = np.isclose(row["novelty"] or 0, expected[int(name) % 997], 1e-2)
                right += row["id"] == name and (is_own if int(name) % 100 else row["cause"] == "unusable")
            memory.append(server.memory_info().rss)
    cells = f"{SOAK_REQUESTS:,}", f"{right:,}", f"{memory[-1] / memory[0]:.2f}×"
    print_table(["Requests", "With their own right answer", "Memory at the end, against a tenth of the way"], [cells])


if __name__ == "__main__":
    if sys.argv[1:2] == ["serve"]:
        serve(*sys.argv[2:])
    else:
        with tempfile.TemporaryDirectory() as folder:
            for job in (export, service, soak):
                if job.__name__ in sys.argv[1:] or not sys.argv[1:]:
                    job(Path(folder))
