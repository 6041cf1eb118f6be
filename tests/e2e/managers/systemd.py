"""systemctl, journalctl and useradd, after systemd 252's and shadow's manuals."""

import argparse
import dataclasses
import glob
import os
import re
import shlex
import shutil
import signal
from pathlib import Path

from managers.job import RESTART_PAUSE, Job, Program, Refused, SocketJob

SOCKET, SERVICE, GATEWAY = "anelm.socket", "anelm.service", "anelm-gateway.service"


def read_unit(path):
    """Each key's values, with %% expanded. We use no other specifier."""
    unit = {}
    for line in path.read_text().splitlines():
        if line and line[0] not in "#[":
            key, _, value = line.partition("=")
            assert "%" not in value.replace("%%", ""), line
            unit.setdefault(key, []).append(value.replace("%%", "%"))
    return unit


def command_of(unit):
    (line,) = unit["ExecStart"]
    assert line.startswith(":") or "$" not in line, "variables would be expanded"
    words = shlex.split(line.removeprefix(":"))
    assert not set(words[0]) & set("\"'\\"), "Executable name contains special characters"
    return words


def variables_of(unit):
    words = [word for line in unit.get("Environment", []) for word in shlex.split(line)]
    for pattern in unit.get("EnvironmentFile", []):
        (name,) = glob.glob(re.sub(r"\\(.)", lambda escaped: glob.escape(escaped[1]), pattern))
        words += shlex.split(Path(name).read_text())
    return dict(word.split("=", 1) for word in words)


def show_service(job, failed="failed"):
    with job.lock:
        pid, status = job.pid, job.status
    clean = status in (None, 0, -signal.SIGTERM)
    result = "success" if clean else "exit-code" if status > 0 else "signal"
    state = "active" if pid else "inactive" if clean else failed
    return f"MainPID={pid}\nResult={result}\nActiveState={state}\n"


def set_link(verb, unit, link):
    """Does `systemctl enable` or `disable`."""
    if not unit.exists():
        raise Refused(1, f"Failed to {verb} unit: Unit file {unit.name} does not exist.")
    link.unlink(missing_ok=True)
    if verb == "enable":
        assert read_unit(unit)["WantedBy"] == [link.parent.name.removesuffix(".wants")]
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(unit)


class Scope:
    """One manager: the system's, or the user's."""

    def __init__(self, systemd, system):
        self.systemd, self.system = systemd, system
        self.units = {}  # as of the last daemon-reload
        self.job = None
        self.env = {}
        self.journal = systemd.machine.root / f"journal-{system}"
        self.journal.touch()

    @property
    def folder(self):
        machine = self.systemd.machine
        if self.system:
            return machine.root / "etc/systemd/system"
        return Path(self.env.get("XDG_CONFIG_HOME", machine.home / ".config")) / "systemd/user"

    @property
    def link(self):
        return self.folder / "sockets.target.wants" / SOCKET

    def reload(self):
        paths = [self.folder / name for name in (SOCKET, SERVICE, GATEWAY)]
        self.units = {path.name: read_unit(path) for path in paths if path.exists()}

    def program(self, name=SERVICE):
        unit = self.units[name]
        assert name != SERVICE or unit["KillMode"] == ["mixed"]
        account = self.systemd.users[unit["User"][0]] if self.system else None
        env = {"HOME": str(self.systemd.machine.home)} | self.env | variables_of(unit)
        timeout = int(unit["TimeoutStopSec"][0])
        return Program(command_of(unit), env, self.journal, timeout, account)

    def listen(self):
        if self.job is None:
            unit = self.units[SOCKET]
            (path,) = map(Path, unit["ListenStream"])
            path.parent.mkdir(int(unit["DirectoryMode"][0], 8), parents=True, exist_ok=True)
            self.job = SocketJob(path, int(unit["SocketMode"][0], 8), self.program())

    def start(self, again):
        if not {SOCKET, SERVICE} <= set(self.units):
            raise Refused(5, f"Failed to start {SERVICE}: Unit {SERVICE} not found.")
        assert self.units[SERVICE]["Requires"] == [SOCKET]
        self.listen()
        if again:
            self.job.stop(self.job.program.exit_timeout)
        self.job.program, self.job.on_demand = self.program(), True
        self.job.start()

    def stop(self, names):
        loaded = self.job is not None or set(names) <= set(self.units)
        if self.job:
            self.job.stop(self.job.program.exit_timeout)
            self.job.on_demand = SOCKET not in names
            if SOCKET in names:
                self.close()
        if not loaded:
            raise Refused(5, f"Failed to stop {names[-1]}: Unit {names[-1]} not loaded.")

    def close(self):
        if self.job:
            self.job.close()
            self.job.path.unlink(missing_ok=True)
        self.job = None

    def show(self, name):
        job = self.job
        if job is None:
            return "Result=success\nActiveState=inactive\n" + "MainPID=0\n" * (name == SERVICE)
        if name == SOCKET:
            return "Result=success\nActiveState=active\n"
        return show_service(job)


class Gateway:
    """The user's unit that has no socket."""

    def __init__(self, scope):
        self.scope = scope
        self.job = None
        self.journal = scope.journal.with_name("journal-gateway")
        self.journal.touch()

    @property
    def link(self):
        return self.scope.folder / "default.target.wants" / GATEWAY

    def systemctl(self, words):
        match words:
            case ["show", "--property=ActiveState,MainPID,Result"]:
                return self.show()
            case ["enable" | "disable" as verb]:
                set_link(verb, self.scope.folder / GATEWAY, self.link)
            case ["start" | "restart" as verb]:
                self.start(again=verb == "restart")
            case ["stop" | "reset-failed" as verb]:
                if self.job is None and GATEWAY not in self.scope.units:
                    raise Refused(5, f"Failed to {verb} {GATEWAY}: Unit {GATEWAY} not loaded.")
                if verb == "stop":
                    self.stop()
            case _:
                raise AssertionError(f"systemctl {words} {GATEWAY}")

    def start(self, again=False):
        if GATEWAY not in self.scope.units:
            raise Refused(5, f"Failed to start {GATEWAY}: Unit {GATEWAY} not found.")
        if again or not (self.job and self.job.pid):
            self.stop()
            program = dataclasses.replace(self.scope.program(GATEWAY), log=self.journal)
            restarts = self.scope.units[GATEWAY].get("Restart") == ["on-failure"]
            self.job = Job(program, RESTART_PAUSE if restarts else None)
            self.job.start()

    def stop(self):
        if self.job:
            self.job.stop(self.job.program.exit_timeout)
        self.close()

    def close(self):
        if self.job:
            self.job.close()
        self.job = None

    def show(self):
        if self.job is None:
            return "MainPID=0\nResult=success\nActiveState=inactive\n"
        return show_service(self.job, failed="failed" if self.job.pause is None else "activating")


class Systemd:
    name = "systemd"
    account = "anelm"

    def __init__(self, machine):
        self.machine = machine
        self.tools = {
            "usr/bin/systemctl": self.systemctl,
            "usr/bin/journalctl": self.journalctl,
            "usr/sbin/useradd": self.useradd,
        }
        self.scopes = {system: Scope(self, system) for system in (False, True)}
        self.gateway = Gateway(self.scopes[False])
        self.users, self.groups = {}, {}
        self.logged_in = True
        (machine.root / "run/systemd/system").mkdir(parents=True)
        runtime = machine.root / "run/user"
        runtime.mkdir(0o700)
        machine.env["XDG_RUNTIME_DIR"] = self.scopes[False].env["XDG_RUNTIME_DIR"] = str(runtime)

    def files(self, system=False):
        return [self.scopes[system].folder / name for name in (SOCKET, SERVICE)]

    def job(self, system=False):
        return self.scopes[system].job

    def gateway_file(self):
        return self.scopes[False].folder / GATEWAY

    def gateway_job(self):
        return self.gateway.job

    def ids(self, name):
        return self.users.get(name)

    def reboot(self):
        self.close()
        for scope in self.scopes.values():
            scope.reload()
            if scope.link.exists():
                scope.listen()
        if self.gateway.link.exists():
            self.gateway.start()

    def close(self):
        self.gateway.close()
        for scope in self.scopes.values():
            scope.close()

    def systemctl(self, call):
        flag, *words = call.words
        scope = self.scopes[{"--user": False, "--system": True}[flag]]
        if not scope.system and not (self.logged_in and "XDG_RUNTIME_DIR" in call.env):
            raise Refused(1, "Failed to connect to bus: No medium found")
        if scope.system and call.uid != 0 and not words[0].startswith("show"):
            raise Refused(1, "Failed: Interactive authentication required.")
        match words:
            case [*start, "anelm-gateway.service"] if not scope.system:
                return self.gateway.systemctl(start)
            case ["show-environment"]:
                escaped = {k: re.sub(r"['\\]", r"\\\g<0>", v) for k, v in scope.env.items()}
                return "".join(f"{name}=$'{value}'\n" for name, value in escaped.items())
            case ["show", "--property=ActiveState,MainPID,Result", name]:
                return scope.show(name)
            case ["daemon-reload"]:
                scope.reload()
            case ["enable" | "disable" as verb, "anelm.socket"]:
                set_link(verb, scope.folder / SOCKET, scope.link)
            case ["reset-failed", *names]:
                if scope.job is None:
                    raise Refused(1, f"Failed to reset failed state: Unit {names[0]} not loaded.")
            case ["start" | "restart" as verb, "anelm.service"]:
                scope.start(again=verb == "restart")
            case ["stop", *names]:
                scope.stop(names)
            case _:
                raise AssertionError(f"systemctl {call.words}")

    def journalctl(self, call):
        parser = argparse.ArgumentParser(allow_abbrev=False)
        unit = parser.add_mutually_exclusive_group(required=True)
        for flag in ("--unit", "--user-unit"):
            unit.add_argument(flag, choices=[SERVICE, GATEWAY])
        parser.add_argument("--output", choices=["cat"])
        parser.add_argument("--lines", type=int, required=True)
        for flag in ("--no-pager", "--follow"):
            parser.add_argument(flag, action="store_true")
        given = parser.parse_args(call.words)
        if given.unit and call.uid != 0:
            raise Refused(1, "No journal files were opened due to insufficient permissions.")
        source = self.gateway if given.user_unit == GATEWAY else self.scopes[given.unit is not None]
        journal = source.journal
        return [shutil.which("tail"), f"-n{given.lines}", *["-f"] * given.follow, str(journal)]

    def useradd(self, call):
        parser = argparse.ArgumentParser(allow_abbrev=False)
        for flag in ("--system", "--no-create-home"):
            parser.add_argument(flag, action="store_true", required=True)
        for flag in ("--home-dir", "--shell"):
            parser.add_argument(flag, required=True)
        group = parser.add_mutually_exclusive_group(required=True)
        group.add_argument("--user-group", action="store_true")
        group.add_argument("--gid")
        parser.add_argument("name")
        given = parser.parse_args(call.words)
        if call.uid != 0:
            raise Refused(1, "useradd: Permission denied.")
        if given.name in self.users or (given.user_group and given.name in self.groups):
            raise Refused(9, f"useradd: '{given.name}' already exists")
        if given.gid and given.gid not in self.groups:
            raise Refused(6, f"useradd: group '{given.gid}' does not exist")
        assert os.path.isabs(given.home_dir)
        self.users[given.name] = (64990, self.groups.setdefault(given.gid or given.name, 64991))
