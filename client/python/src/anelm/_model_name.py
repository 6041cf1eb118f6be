"""Turns what a user calls a model into what the daemon, in another folder, can find."""

import os
from pathlib import Path

from anelm import _api
from anelm._plan import Plan
from anelm._transport import Transport
from anelm.inputs import ModelName

_WEIGHTS = (".gguf", ".safetensors")


def resolve_plain_path(model: ModelName) -> str:
    """Makes absolute what can only be a path."""
    if not isinstance(model, str):
        return _absolute(os.path.expanduser(model))
    if model.startswith("~/"):
        return _absolute(os.path.expanduser(model))
    relative = model in (".", "..") or model.startswith(("./", "../")) or model.endswith("/")
    return _absolute(model) if relative and not model.startswith("/") else model


def resolve(transport: Transport, model: ModelName, timeout: float | None) -> Plan[str]:
    """Also takes a bare name for a model in the working directory, unless an alias has it."""
    name = resolve_plain_path(model)
    if not name or name.startswith("/") or not _holds_model(Path(name)):
        return name
    if "/" not in name:
        listing = yield from transport.unary(_api.request("ListAliases"), timeout)
        if any(alias.name == name for alias in listing.aliases):
            return name
    return _absolute(name)


def _absolute(path: str) -> str:
    # A GGUF file keeps its name, by which its other parts are found, even if it is a link.
    folder, name = os.path.split(path) if path.endswith(".gguf") else (path, "")
    return str(Path(os.path.realpath(folder), name))


def _holds_model(path: Path) -> bool:
    """A folder of sources or results that only shares a model's name does not count."""
    try:
        if not path.is_file():
            return any(f.suffix in _WEIGHTS or f.name == "config.json" for f in path.iterdir())
        with path.open("rb") as file:  # Ollama's GGUF files have no extension.
            return path.suffix in _WEIGHTS or file.read(4) == b"GGUF"
    except (OSError, ValueError):
        return False
