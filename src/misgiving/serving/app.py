"""The HTTP service, as an ASGI app."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import FastAPI, HTTPException, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from misgiving.data.chunks import Chunk
from misgiving.errors import ConfigError, DataError
from misgiving.monitor import Monitor
from misgiving.serving import requests
from misgiving.serving.files import file_kind, identify
from misgiving.serving.metrics import Metrics
from misgiving.serving.records import STREAM_NAME, Log, Streams, keep
from misgiving.serving.requests import Body, Piece, TooLargeError
from misgiving.serving.worker import Job, Row, Worker

_DECODED_APART = 1 << 18  # bytes; a larger request would keep the others waiting while it is decoded
_LONGEST_NAME = 1000
_SECONDS_TO_SEND = 60
_FILES = {
    "type": "object",
    "properties": {"file": {"type": "array", "items": {"type": "string", "format": "binary"}}},
    "required": ["file"],
}
_BODIES = {"multipart/form-data": {"schema": _FILES}, "application/json": {"schema": Body.model_json_schema()}}
_RESULTS = {"type": "object", "properties": {"results": {"type": "array", "items": {"type": "object"}}}}
_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "One object an input, with the columns of score",
        "content": {"application/json": {"schema": _RESULTS}},
    },
    400: {"description": "The body cannot be read"},
    401: {"description": "The token is missing or wrong"},
    408: {"description": "The body took too long to arrive"},
    413: {"description": "The request is past a limit"},
    415: {"description": "The body is neither multipart nor JSON"},
    422: {"description": "The inputs do not suit the model"},
    503: {"description": "Too many requests are waiting, or the log cannot be written"},
}


@dataclass(frozen=True)
class Limits:
    """Those of one request, and the number of requests that may be under way."""

    megabytes: float = 32
    inputs: int = 1024
    queue: int = 128

    def __post_init__(self) -> None:
        if not min(self.megabytes, self.inputs, self.queue) > 0:
            raise ConfigError("The limits of a service must lie above 0.")


class _Service:
    def __init__(
        self,
        monitor: Monitor,
        preprocessing: Any,
        token: str | None,
        streams: Path | None,
        log: Path | None,
        keep_inputs: Path | None,
        limits: Limits,
    ) -> None:
        self.monitor, self.kind, self.token, self.limits = monitor, file_kind(monitor, preprocessing), token, limits
        self.keep_inputs, self.metrics, self.under_way = keep_inputs, Metrics(monitor), 0
        if keep_inputs is not None:
            keep_inputs.mkdir(parents=True, exist_ok=True)
        opened = None if log is None else Log(log, self._logged_columns())
        self.worker = Worker(monitor, Streams(monitor, streams), opened, self.metrics)

    def _logged_columns(self) -> list[str]:
        names = ["id"] if self.kind is None else identify(self.kind, Chunk([], []), [], np.zeros(0))
        own = [name for name in names if name != "text" or self.keep_inputs]
        return ["time", "stream", *own, *self.monitor.stream().update([]).columns()]

    def check_token(self, request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if self.token and not (
            scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), self.token.encode())
        ):
            raise HTTPException(401, "Send the header Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"})

    async def answer(self, request: Request, stream: str | None) -> list[Row]:
        self.check_token(request)
        if self.under_way >= self.limits.queue:
            raise HTTPException(503, "Too many requests are waiting. Try again shortly.", {"Retry-After": "1"})
        self.under_way += 1
        try:
            async with asyncio.timeout(_SECONDS_TO_SEND):
                job, size = await self._job(request, stream)
            if size > _DECODED_APART:
                job.read = partial(list, await asyncio.to_thread(job.read))
            return await asyncio.wrap_future(self.worker.submit(job))
        except (DataError, ConfigError) as error:
            raise HTTPException(413 if isinstance(error, TooLargeError) else 422, str(error)) from error
        except (TimeoutError, ClientDisconnect) as error:
            raise HTTPException(408, f"The body did not arrive within {_SECONDS_TO_SEND} s.") from error
        except OSError as error:
            raise HTTPException(503, f"The service cannot keep its records: {error.strerror or error}.") from error
        finally:
            self.under_way -= 1

    async def _body(self, request: Request) -> AsyncIterator[bytes]:
        most, received, stated = self.limits.megabytes * 2**20, 0, request.headers.get("content-length", "")
        too_large = TooLargeError(f"A request may have up to {self.limits.megabytes:g} MB.")
        if stated.isdecimal() and int(stated) > most:
            raise too_large
        async for part in request.stream():
            if (received := received + len(part)) > most:
                raise too_large
            yield part

    async def _job(self, request: Request, stream: str | None) -> tuple[Job, int]:
        """With the size of what it has to decode."""
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type == "application/json":
            content = b"".join([part async for part in self._body(request)])
            return Job(partial(self._from_json, content), stream, partial(self._kept, [], content)), len(content)
        if media_type != "multipart/form-data":
            raise HTTPException(415, "Send files as multipart fields named file, or inputs as application/json.")
        if self.kind is None:
            raise DataError("This monitor cannot read files without its preprocessing. Send its inputs as JSON.")
        files = await self._files(request)
        self._check_names([name for name, _ in files])
        read: Callable[[], list[Piece]] = partial(
            requests.from_files, self.kind, files, stream is not None, self.limits.inputs
        )
        return Job(read, stream, partial(self._kept, files, None)), sum(len(content) for _, content in files)

    async def _files(self, request: Request) -> list[tuple[str, bytes]]:
        most = self.limits.inputs
        try:
            form = await MultiPartParser(request.headers, self._body(request), max_files=most, max_fields=most).parse()  # type: ignore[arg-type]
        except (MultiPartException, ValueError, LookupError) as error:
            if isinstance(error, DataError):
                raise
            too_many = "Too many" in str(error)
            raise HTTPException(413 if too_many else 400, f"The multipart body cannot be read: {error}") from error
        try:
            parts = form.getlist("file")
            if not parts or any(isinstance(part, str) for part in parts):
                raise DataError("Send each file as a multipart field named file, with a file name.")
            files: Any = parts
            return [
                ((part.filename or str(n))[:_LONGEST_NAME], await part.read()) for n, part in enumerate(files, start=1)
            ]
        finally:
            await form.close()

    def _from_json(self, content: bytes) -> list[Piece]:
        try:
            body = Body.model_validate_json(content)
        except ValidationError as error:
            first = error.errors()[0]
            raise DataError(
                f'The JSON must be {{"inputs": [...]}}. {".".join(map(str, first["loc"][:1]))}: {first["msg"]}.'
            ) from error
        body.ids = body.ids and [name[:_LONGEST_NAME] for name in body.ids]
        self._check_names(body.ids or [])
        return requests.from_json(self.monitor, body, self.limits.inputs)

    def _check_names(self, names: list[str]) -> None:
        if self.keep_inputs is not None and len(set(names)) < len(names):
            raise DataError("This service keeps its inputs, so those of one request need different names.")

    def _kept(self, files: list[tuple[str, bytes]], body: bytes | None, ids: list[str]) -> dict[str, str]:
        """The names under which the inputs of a request are stored, by their ids."""
        if self.keep_inputs is None:
            return {}
        if body is None:
            return {name: keep(self.keep_inputs, name, content) for name, content in files}
        name = keep(self.keep_inputs, "request.json", body)
        return {given: f"{name}#{place}" for place, given in enumerate(ids, start=1)}


def create_app(
    monitor: Monitor,
    *,
    preprocessing: Any = None,
    token: str | None = None,
    streams: str | Path | None = None,
    log: str | Path | None = None,
    keep_inputs: str | Path | None = None,
    limits: Limits | None = None,
) -> FastAPI:
    """The service behind `misgiving serve`, to run by itself or to mount in a service of your own.

    Args:
        monitor: From `misgiving.load` or `Monitor.fit`.
        preprocessing: For your own network: the transform, or the `Waveforms`, that turns files into its inputs.
        token: If one is given, /assess and /metrics need the header "Authorization: Bearer TOKEN".
        streams: A folder in which named streams are kept across restarts.
        log: A CSV file to which every result is added. `misgiving review` reads it.
        keep_inputs: A folder in which every input is stored. Without it, none is.
        limits: Those on the size of a request and on the queue.

    Example:
        >>> my_app.mount("/monitor", create_app(misgiving.load("my_bundle")))
    """
    streams, log, keep_inputs = (
        None if path is None else Path(path).expanduser() for path in (streams, log, keep_inputs)
    )
    service = _Service(monitor, preprocessing, token, streams, log, keep_inputs, limits or Limits())
    app = FastAPI(title="misgiving", version=version("misgiving"), summary="Accept, flag or reject each input.")

    @app.post("/assess", responses=_ANSWERS, openapi_extra={"requestBody": {"content": _BODIES, "required": True}})
    async def assess(request: Request, stream: Annotated[str | None, Query(pattern=STREAM_NAME)] = None) -> Response:
        """Judge files or JSON inputs. In a named `stream`, they follow its earlier ones, and can raise alarms."""
        start = time.perf_counter()
        try:
            rows = await service.answer(request, stream)
        except HTTPException as refusal:
            service.metrics.refusals.labels(refusal.status_code).inc()
            raise
        service.metrics.latency.observe(time.perf_counter() - start)
        return Response(to_json({"results": rows}, inf_nan_mode="null"), media_type="application/json")

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers as soon as the monitor is loaded. It needs no token."""
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response, responses={401: _ANSWERS[401]})
    async def metrics(request: Request) -> Response:
        """For Prometheus."""
        service.check_token(request)
        return Response(service.metrics.text(), media_type=CONTENT_TYPE_LATEST)

    return app
