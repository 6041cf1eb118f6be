"""What `anelmctl service install` writes, as plistlib and systemd's own tools read it."""

import contextlib
import os
import plistlib
import re
import shutil
import stat
import subprocess
from pathlib import Path

import fake_hub
import pytest
from harness import REPOSITORY, TIMEOUT, wait_until
from managers import systemd
from managers.machine import MANAGERS, Machine, needs_linux, needs_root, only

pytestmark = needs_linux

AWKWARD = ["é &<b>%h $X", "'q\" \\n[*]@SOCKET@"]
PROXY = 'http://me:s3cret$%h"\\@127.0.0.1:9'


def printed(machine, *flags, **options):
    files = machine.install("--print", *flags, **options)["files"]
    return {Path(file["path"]).name: file["text"] for file in files}


def variables(machine, system=False):
    return machine.manager.job(system).program.env


def exposed(machine, secret):
    """The files that hold `secret` and whose mode lets others read them."""
    holders = [
        path
        for folder in (machine.home, machine.root / "etc", machine.root / "Library")
        for path in machine.files_under(folder)
        if secret.encode() in path.read_bytes()
    ]
    return [path for path in holders if path.stat().st_mode & 0o077]


@only("launchd")
@pytest.mark.parametrize("system", [False, True])
def test_the_plist_is_a_socket_activated_job(machine, system):
    (text,) = printed(machine, *["--system"] * system).values()
    plist = plistlib.loads(text.encode())
    assert plist["ProgramArguments"] == [str(machine.anelmd)]
    assert plist["Sockets"]["Listeners"]["SockPathMode"] == (0o666 if system else 0o600)
    assert plist["ProcessType"] == "Interactive"
    assert plist.get("UserName") == ("_anelm" if system else None)
    assert 30 < plist["ExitTimeOut"] <= 60
    assert not {"KeepAlive", "RunAtLoad", "EnablePressuredExit"} & set(plist)
    assert not machine.files_under(machine.home) and not machine.manager.ids("_anelm")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("scope", ["--user", "--system"])
def test_systemd_reads_the_units_as_they_were_meant(name, scope):
    with contextlib.closing(Machine("systemd", home=name)) as machine:
        anelmctl = machine.put_programs(machine.home / "bin")
        env = {"SSL_CERT_FILE": machine.home, "https_proxy": PROXY, "XDG_RUNTIME_DIR": machine.home}
        flags = [scope] if scope == "--system" else []
        (machine.root / "etc/anelm").mkdir(parents=True)
        (machine.root / "etc/anelm/config.toml").write_text("hub.cache = '/srv/é 100%'")
        files = printed(machine, *flags, program=anelmctl, env=env)
        units = [machine.root / unit for unit in ("anelm.socket", "anelm.service")]
        for unit in units:
            unit.write_text(files[unit.name])

        def verify(**more):
            own = {"HOME": machine.root, "XDG_RUNTIME_DIR": machine.root / "run/user", **more}
            command = [shutil.which("systemd-analyze"), "verify", scope, "--man=no", *units]
            done = subprocess.run(command, env=own, capture_output=True, timeout=TIMEOUT)
            return done.returncode, (done.stdout + done.stderr).decode(errors="replace")

        # It also checks that the program exists.
        status, complaints = verify()
        assert status == 0 and "anelm" not in complaints, complaints
        dump = verify(SYSTEMD_LOG_LEVEL="debug")[1]
        assert f"Environment: SSL_CERT_FILE={machine.home}\n" in dump
        if scope == "--user":
            shown = re.search("ListenStream: (.*)", dump)[1]  # with C's escapes
            path = shown.encode().decode("unicode_escape").encode("latin-1").decode()
            assert path == f"{machine.home}/anelm/anelm.sock"
        else:
            assert "ReadWritePaths: -/srv/é 100%\n" in dump
        assert "s3cret" not in dump


@pytest.mark.skipif(not shutil.which("systemd-socket-activate"), reason="needs that program")
@only("systemd")
def test_the_unit_starts_under_systemds_own_activator(machine):
    files = printed(machine, program=machine.put_programs(machine.root / "it's"))
    for name, text in files.items():
        (machine.root / name).write_text(text)
    (path,) = systemd.read_unit(machine.root / "anelm.socket")["ListenStream"]
    unit = systemd.read_unit(machine.root / "anelm.service")
    settings = [f"--setenv={name}={value}" for name, value in systemd.variables_of(unit).items()]
    activator = machine.spawn(
        *("-l", path, *settings, *systemd.command_of(unit)),
        program=shutil.which("systemd-socket-activate"),
    )
    wait_until(lambda: machine.ctl("--socket", path, "status", status=None).status == 0)
    assert machine.json("status")["pid"] == activator.pid


@pytest.mark.parametrize("manager", MANAGERS)
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_paths_stay_as_they_are(manager, name):
    with contextlib.closing(Machine(manager, home=name)) as machine:
        machine.anelmctl = machine.put_programs(machine.home / "bin")
        machine.env |= {"HF_HOME": machine.home / "hf", "https_proxy": PROXY}
        assert machine.install()["program"] == str(machine.home / "bin/anelmd")
        assert variables(machine)["HF_HOME"] == str(machine.home / "hf")
        assert variables(machine)["https_proxy"] == PROXY
        assert machine.json("doctor", "--min-free", 0)["faults"] == 0
        assert machine.install()["changed"] is False


@pytest.mark.parametrize("value", ["/a\nExecStartPre=/bin/false", os.fsdecode(b"/caf\xe9")])
def test_a_value_that_no_file_can_hold_is_refused(machine, value):
    assert "HF_HOME has a control" in machine.error("service", "install", env={"HF_HOME": value})
    assert not machine.files_under(machine.home)


@only("launchd")
def test_a_socket_path_that_is_too_long_is_refused(machine):
    assert "103 bytes" in machine.error(
        "service", "install", env={"HOME": machine.home / ("h" * 90)}
    )


def test_the_files_in_the_repository_are_the_ones_installed(machine):
    sources = {"org.anelm.anelmd.plist": "agent.plist"}
    for name, text in printed(machine).items():
        source = REPOSITORY / "launchd" / sources.get(name, f"systemd/user/{name}")
        fixed = [line for line in source.read_text().splitlines() if "@" not in line]
        lines = iter(text.splitlines())
        assert all(line in lines for line in fixed)


def test_hub_settings_are_recorded_and_the_rest_is_not(machine):
    recorded = {
        "HF_HUB_CACHE": str(machine.root / "cache"),
        "HF_ENDPOINT": "http://127.0.0.1:9",
        "HF_HUB_OFFLINE": "1",
        "HTTPS_PROXY": "http://127.0.0.1:9",
        "no_proxy": "localhost",
        "SSL_CERT_FILE": str(machine.root / "ca.pem"),
    }
    shell = recorded | {"HF_HOME": "relative", "ANELM_THREADS": 1, "UNRELATED": "x"}
    assert "ANELM_THREADS is not recorded" in machine.ctl("service", "install", env=shell).stderr
    assert recorded.items() <= variables(machine).items()
    assert variables(machine)["HF_HOME"] == str(machine.root / "relative")
    assert not {"ANELM_THREADS", "UNRELATED"} & set(variables(machine))

    assert "lacks them: HF_HOME." in machine.ctl("service", "install", env=recorded).stderr
    assert "HF_HOME" not in variables(machine)


def test_a_token_and_a_password_work_and_stay_private(machine, hub):
    machine.env |= hub.env | {"HF_HUB_OFFLINE": None}
    secrets = {"HF_TOKEN": fake_hub.TOKEN, "https_proxy": PROXY}
    for command in (["--print"], ["--print", "--json"], []):
        done = machine.ctl("service", "install", *command, env=secrets, umask=0)
        for secret in (fake_hub.TOKEN, "s3cret"):
            assert secret not in done.stdout + done.stderr
            assert not exposed(machine, secret)
    machine.ctl("pull", "test/gated")
    assert variables(machine)["https_proxy"] == PROXY

    token_file = Path(variables(machine)["HF_TOKEN_PATH"])
    machine.install()
    assert not token_file.exists()
    assert not [
        path for path in machine.files_under(machine.home) if b"s3cret" in path.read_bytes()
    ]


@needs_root
def test_the_system_service_shows_no_password(machine):
    done = machine.ctl("service", "install", "--system", env={"https_proxy": PROXY})
    assert not exposed(machine, "s3cret")
    if machine.manager.name == "launchd":
        assert "https_proxy is not recorded" in done.stderr
    else:
        assert variables(machine, system=True)["https_proxy"] == PROXY


def test_the_exit_timeout_exceeds_stop_grace(machine):
    machine.configure('stop_grace = "40s"')
    machine.install()
    assert machine.manager.job().program.exit_timeout > 40


def test_homebrews_opt_link_outlasts_an_upgrade(machine):
    prefix = machine.root / "opt/homebrew"
    (prefix / "opt").mkdir(parents=True)
    old, new = (machine.put_programs(prefix / f"Cellar/anelm/{v}/bin") for v in ("1", "2"))
    (prefix / "opt/anelm").symlink_to("../Cellar/anelm/1")
    before = machine.install(program=old)
    assert before["program"] == str(prefix / "opt/anelm/bin/anelmd")

    (prefix / "opt/anelm").unlink()
    (prefix / "opt/anelm").symlink_to("../Cellar/anelm/2")
    shutil.rmtree(prefix / "Cellar/anelm/1")
    holder = machine.manager.job()
    after = machine.install(program=new)
    assert after["changed"] is False
    assert machine.manager.job() is holder, "the socket was closed"
    assert Path(f"/proc/{after['pid']}/exe").resolve() == new.with_name("anelmd")


@only("launchd")
def test_the_links_that_lead_to_anelmctl_are_kept(machine):
    def program(**options):
        (text,) = printed(machine, **options).values()
        return Path(plistlib.loads(text.encode())["ProgramArguments"][0])

    store = machine.put_programs(machine.root / "store/anelm-1/bin").parent
    current = machine.root / "store/current"
    current.symlink_to("anelm-1")
    assert program(program=current / "bin/anelmctl") == current / "bin/anelmd"

    links = machine.root / "links"
    links.mkdir()
    (links / "anelmctl").symlink_to(current / "bin/anelmctl")
    assert program(program=links / "anelmctl") == current / "bin/anelmd"
    (links / "anelmd").symlink_to(machine.anelmd)  # another installation's
    assert program(program=links / "anelmctl") == current / "bin/anelmd"
    (links / "anelmd").unlink()
    (links / "anelmd").symlink_to(store / "anelmd")
    assert program(program="anelmctl", env={"PATH": links}) == links / "anelmd"


def test_an_edited_file_is_replaced_and_kept(machine):
    machine.install()
    path = machine.manager.files()[-1]
    original = path.read_text()
    path.write_text(original + "\n")
    assert ".previous" in machine.ctl("service", "install").stderr
    copy = Path(f"{path}.previous")
    assert (path.read_text(), copy.read_text()) == (original, original + "\n")
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600


def test_a_newer_format_is_refused_untouched(machine):
    machine.install()
    path = machine.manager.files()[-1]
    newer = path.read_text().replace("service format 1", "service format 2")
    path.write_text(newer)
    for verb in ("install", "uninstall", "restart"):
        assert "a newer anelmctl" in machine.error("service", verb)
    assert path.read_text() == newer


@only("systemd")
def test_units_go_where_the_manager_looks_and_not_where_the_shell_says(machine):
    machine.manager.scopes[False].env["XDG_CONFIG_HOME"] = str(machine.home / "it's mine")
    files = machine.install(env={"XDG_CONFIG_HOME": machine.home / "shell"})["files"]
    assert files[0] == str(machine.home / "it's mine/systemd/user/anelm.socket")
