"""The service definitions in tests/data/released. Run as a program, it writes this release's.

    build/venv/bin/python tests/e2e/released_services.py tests/data/released/services-NAME.json

They are a user's own, for the daemon and the gateway under each manager: by path, a file's lines.
"""

import contextlib
import json
import shutil
import sys
from pathlib import Path

from harness import GATEWAY, REPOSITORY, free_port
from managers.machine import MANAGERS, Machine

SAMPLES = sorted((REPOSITORY / "tests/data/released").glob("services-*.json"))
HUB_HOME = "it's & <100%> é"
HOST = "box.test"


def lay_out(source, machine, port):
    """Writes the files, and tells the manager nothing."""
    for name, lines in json.loads(source.read_text(encoding="utf-8"))[machine.manager.name].items():
        text = "".join(f"{line}\n" for line in lines)
        path = machine.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            text.replace("@ROOT@", str(machine.root)).replace("@PORT@", str(port)), encoding="utf-8"
        )


def definitions_of(machine):
    port = free_port()
    shutil.copy(GATEWAY, machine.anelmctl.parent)
    machine.install(env={"HF_HOME": machine.home / HUB_HOME})
    machine.ctl("service", "gateway", "install", "--listen", port, "--allow-host", HOST)
    return {
        str(path.relative_to(machine.root)): path.read_text(encoding="utf-8")
        .replace(str(machine.root), "@ROOT@")
        .replace(str(port), "@PORT@")
        .splitlines()
        for path in [*machine.manager.files(), machine.manager.gateway_file()]
    }


def write(target):
    definitions = {}
    for manager in MANAGERS:
        with contextlib.closing(Machine(manager)) as machine:
            definitions[manager] = definitions_of(machine)
    with target.open("x", encoding="utf-8") as file:
        print(json.dumps(definitions, indent=1, ensure_ascii=False), file=file)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
