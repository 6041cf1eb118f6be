"""launchctl and dscl, after their manuals and public reports of their exit statuses."""

import os
import plistlib
import signal
import threading
from pathlib import Path

from managers.job import RESTART_PAUSE, Job, Program, Refused, SocketJob

LABEL, GATEWAY = "org.anelm.anelmd", "org.anelm.gateway"
# Of launchd.plist(5)'s keys, those that this stand-in implements.
KEYS = {
    **{"Label": str, "ProgramArguments": list, "EnvironmentVariables": dict, "Sockets": dict},
    **{"ProcessType": str, "ThrottleInterval": int, "ExitTimeOut": int, "StandardErrorPath": str},
    **{"UserName": str, "GroupName": str, "RunAtLoad": bool, "KeepAlive": dict},
}
LONGEST_EXIT_TIMEOUT = 60
CATCH_ALL = "Bootstrap failed: 5: Input/output error"


class Launchd:
    name = "launchd"
    account = "_anelm"

    def __init__(self, machine):
        self.machine = machine
        self.tools = {"bin/launchctl": self.launchctl, "usr/bin/dscl": self.dscl}
        self.jobs = {}  # by target
        self.leaving = {}  # by target, the thread that is booting it out
        self.disabled = set()
        self.logged_in = True
        self.records = {
            "Users": {"root": {"UniqueID": "0"}, "_other": {"UniqueID": "450"}},
            "Groups": {"wheel": {"PrimaryGroupID": "0"}, "_theirs": {"PrimaryGroupID": "451"}},
        }
        (machine.root / "var/run").mkdir(parents=True)

    def files(self, system=False):
        folder = self.machine.root if system else self.machine.home
        return [folder / "Library" / f"Launch{'Daemons' if system else 'Agents'}/{LABEL}.plist"]

    def job(self, system=False):
        return self.jobs.get(f"system/{LABEL}" if system else f"gui/{os.geteuid()}/{LABEL}")

    def gateway_file(self):
        return self.files()[0].with_name(f"{GATEWAY}.plist")

    def gateway_job(self):
        return self.jobs.get(f"gui/{os.geteuid()}/{GATEWAY}")

    def ids(self, name):
        user = self.records["Users"].get(name, {})
        return (int(user["UniqueID"]), int(user["PrimaryGroupID"])) if "UniqueID" in user else None

    def reboot(self):
        self.close()
        for entry in (self.machine.root / "var/run").iterdir():
            entry.unlink()
        for domain, system in (("system", True), (f"gui/{os.geteuid()}", False)):
            if self.files(system)[0].exists():
                self.bootstrap(domain, self.files(system)[0])
        if self.gateway_file().exists():
            self.bootstrap(f"gui/{os.geteuid()}", self.gateway_file())

    def close(self):
        for job in list(self.jobs.values()):
            job.close()
        for thread in self.leaving.values():
            thread.join()
        self.jobs.clear()

    def launchctl(self, call):
        match call.words:
            case ["print", target]:
                return self.describe(target, self.find(call, target, changes=False))
            case ["enable", target]:
                self.enter(call, target.rpartition("/")[0])
                self.disabled.discard(target)
            case ["bootstrap", domain, path]:
                self.enter(call, domain)
                self.bootstrap(domain, Path(path))
            case ["bootout", target]:
                self.enter(call, target.rpartition("/")[0])
                self.bootout(target)
            case ["kickstart", *flags, target] if flags in ([], ["-k"]):
                job = self.find(call, target)
                if not job.on_demand:
                    raise Refused(37, "Could not kickstart: 37: Operation already in progress")
                if flags:  # the manual says "kill", and promises no grace
                    job.stop(patience=0)
                    job.on_demand = True
                job.start()
            case ["kill", name, target]:
                job = self.find(call, target)
                if not job.pid:
                    raise Refused(3, "No process to signal.")
                job.send(signal.Signals[name])
            case _:
                raise AssertionError(f"launchctl {call.words}")

    def enter(self, call, domain, changes=True):
        assert domain in ("system", f"gui/{call.uid}"), domain
        if domain == "system" and changes and call.uid != 0:
            raise Refused(1, "Operation not permitted")
        if domain != "system" and not self.logged_in:
            raise Refused(125, "125: Domain does not support specified action")

    def find(self, call, target, changes=True):
        domain, _, label = target.rpartition("/")
        self.enter(call, domain, changes)
        if job := self.jobs.get(target):
            return job
        raise Refused(113, f'Bad request.\nCould not find service "{label}" in domain for {domain}')

    def describe(self, target, job):
        with job.lock:
            pid, status = job.pid, job.status
        lines = [f"state = {'running' if pid else 'not running'}"]
        lines += ["environment = {", *(f"\t{k} => {v}" for k, v in job.program.env.items()), "}"]
        lines += [f"pid = {pid}"] if pid else []
        if status is not None and status < 0:
            lines += [f"last terminating signal = {signal.strsignal(-status)}: {-status}"]
        else:
            lines += [f"last exit code = {'(never exited)' if status is None else status}"]
        return f"{target} = {{\n" + "".join(f"\t{line}\n" for line in lines) + "}\n"

    def bootstrap(self, domain, path):
        owner = 0 if domain == "system" else int(domain.removeprefix("gui/"))
        try:
            plist = plistlib.loads(path.read_bytes())
        except Exception:
            raise Refused(5, CATCH_ALL) from None
        target = f"{domain}/{plist['Label']}"
        unsafe = path.stat().st_uid != owner or path.stat().st_mode & 0o022
        if unsafe or target in self.jobs or target in self.disabled:
            raise Refused(5, CATCH_ALL)
        for key, value in plist.items():
            assert type(value) is KEYS[key], key
        assert ("UserName" in plist) == (domain == "system")
        account = self.ids(plist["UserName"]) if domain == "system" else None
        if domain == "system":
            assert account[1] == int(self.records["Groups"][plist["GroupName"]]["PrimaryGroupID"])

        env = {"HOME": "/var/empty" if account else str(self.machine.home)}
        env |= plist.get("EnvironmentVariables", {})
        timeout = min(plist.get("ExitTimeOut", 5), LONGEST_EXIT_TIMEOUT)
        log = Path(plist["StandardErrorPath"])
        # It makes no folder, for the socket or for the log.
        assert log.parent.is_dir()
        program = Program(plist["ProgramArguments"], env, log, timeout, account)
        if listeners := plist.get("Sockets", {}).get("Listeners"):
            job = SocketJob(Path(listeners["SockPathName"]), listeners["SockPathMode"], program)
        else:
            restarts = plist.get("KeepAlive") == {"SuccessfulExit": False}
            job = Job(program, RESTART_PAUSE if restarts else None)
        self.jobs[target] = job
        if plist.get("RunAtLoad"):
            job.start()

    def bootout(self, target):
        """Returns at once. The label stays taken until the job has ended."""
        job = self.jobs.get(target)
        if job is None:
            raise Refused(3, "Boot-out failed: 3: No such process")
        if not job.on_demand:
            raise Refused(36, "Boot-out failed: 36: Operation now in progress")
        job.on_demand = False

        def leave():
            job.stop(job.program.exit_timeout)
            job.close()
            self.jobs.pop(target, None)

        self.leaving[target] = threading.Thread(target=leave)
        self.leaving[target].start()

    def dscl(self, call):
        match call.words:
            case [".", "-list", "/Users" | "/Groups" as kind, key]:
                records = self.records[kind[1:]].items()
                return "".join(f"{name:24}{fields.get(key, '')}\n" for name, fields in records)
            case [".", "-create", path, key, value]:
                if call.uid != 0:
                    raise Refused(40, "DS Error: -14120 (eDSPermissionError)")
                _, kind, name = path.split("/")
                others = [fields for other, fields in self.records[kind].items() if other != name]
                if key == {"Users": "UniqueID", "Groups": "PrimaryGroupID"}[kind] and any(
                    fields.get(key) == value for fields in others
                ):
                    raise Refused(55, "DS Error: -14135 (eDSRecordAlreadyExists)")
                self.records[kind].setdefault(name, {})[key] = value
            case _:
                raise AssertionError(f"dscl {call.words}")
