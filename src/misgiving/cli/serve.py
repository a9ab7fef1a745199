"""`misgiving serve`."""

import ipaddress
import os
import socket
from argparse import Namespace
from contextlib import suppress

from misgiving.cli.inputs import open_bundle
from misgiving.errors import ConfigError
from misgiving.utils.console import say
from misgiving.utils.extras import require

_TOKEN = "MISGIVING_TOKEN"


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def run(arguments: Namespace) -> None:
    uvicorn, *_ = (
        require(module, "serve") for module in ("uvicorn", "fastapi", "prometheus_client", "python_multipart")
    )
    from fastapi.middleware.trustedhost import TrustedHostMiddleware

    from misgiving.serving.app import Limits, create_app

    host, token = arguments.host, arguments.token or os.environ.get(_TOKEN)
    if not token and not _is_loopback(host):
        raise ConfigError(f"Beyond loopback, the service needs a token: set {_TOKEN}, or pass --token.")
    stated = {name: getattr(arguments, f"max_{name}") for name in ("megabytes", "inputs", "queue")}
    limits = Limits(**{name: value for name, value in stated.items() if value is not None})
    monitor, preprocessing = open_bundle(arguments)
    records = {name: getattr(arguments, name) for name in ("streams", "log", "keep_inputs")}
    app = create_app(monitor, preprocessing=preprocessing, token=token, limits=limits, **records)
    if not token:  # or a web page could reach it through a name of its own that points here
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=[host, "localhost", "127.0.0.1", "[::1]"])
    with socket.create_server(
        (host, arguments.port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
    ) as listening:
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listening.getsockname()[1]}"
        say(f"Listening on {address}; its documentation is at {address}/docs")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listening])
