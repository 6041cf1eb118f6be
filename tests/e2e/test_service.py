"""`anelmctl service` from install to uninstall, with the real anelmd under stand-in managers."""

import contextlib
import json
import signal
import socket
import stat
from pathlib import Path

import fake_hub
import pytest
from harness import TIMEOUT, wait_until
from managers.machine import OTHER_USER, Machine, needs_linux, needs_other_user, needs_root, only
from tiny import ENDLESS, MODEL, NO_END

pytestmark = needs_linux

REPLY = ("Hi", "--max-tokens", 5, *NO_END)


def accepts(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def online(machine, hub):
    machine.env |= hub.env | {"HF_HUB_OFFLINE": None}


def test_apps_find_the_service_with_no_settings_and_wake_it(machine):
    installed = machine.install()
    assert (installed["state"], installed["manager"]) == ("running", machine.manager.name)
    assert installed["files"] == [str(path) for path in machine.manager.files()]
    assert stat.S_IMODE(Path(installed["socket"]).stat().st_mode) == 0o600
    assert machine.json("status")["pid"] == installed["pid"] == machine.manager.job().pid

    machine.let_idle()
    assert machine.json("service", "status")["state"] == "idle"
    assert machine.manager.job().pid == 0
    assert len(machine.json("run", MODEL, *REPLY)["token_ids"]) == 5

    machine.manager.reboot()
    assert machine.state()["state"] == "idle"
    assert machine.json("status")["pid"] == machine.manager.job().pid


def test_every_command_is_safe_to_repeat(machine):
    first = machine.install()
    again = machine.install()
    assert (first["changed"], again["changed"], again["pid"]) == (True, False, first["pid"])
    assert machine.json("service", "start")["pid"] == first["pid"]
    for _ in range(2):
        assert machine.json("service", "stop")["state"] == "stopped"
    assert machine.json("service", "restart")["state"] == "running"
    assert [machine.json("service", "uninstall")["changed"] for _ in range(2)] == [True, False]


def test_stop_closes_the_socket_until_start_or_the_next_login(machine):
    path = machine.install()["socket"]
    assert "only in memory will end" in machine.ctl("service", "stop").stderr
    assert not accepts(path)
    assert machine.json("service", "status", status=1)["state"] == "stopped"
    assert machine.json("service", "start")["state"] == "running"
    machine.ctl("service", "stop")
    machine.manager.reboot()
    assert accepts(path)


@pytest.mark.parametrize("verb", ["restart", "stop", "uninstall", "install"])
def test_a_request_in_flight_is_answered_in_full(machine, hub, verb):
    online(machine, hub)
    machine.install()
    job = machine.manager.job()
    daemon = job.process
    hub.flowing.clear()
    client = machine.spawn("--json", "run", "test/tiny", *REPLY)
    assert hub.stalled.wait(TIMEOUT)

    # A new variable gives `install` something to change.
    command = machine.spawn("service", verb, env={"no_proxy": "127.0.0.1"})
    wait_until(lambda: job.signals)
    assert command.poll() is None
    hub.flowing.set()
    assert len(json.loads(client.communicate(timeout=TIMEOUT)[0])["token_ids"]) == 5
    assert "only in memory will end" in command.communicate(timeout=TIMEOUT)[1]
    assert (command.returncode, daemon.poll(), job.signals) == (0, 0, [signal.SIGTERM])


def test_in_a_restart_a_reply_flows_on_and_new_clients_wait(machine, long_model):
    machine.configure('stop_grace = "10m"')
    before = machine.install()
    job = machine.manager.job()
    reader = machine.spawn("run", long_model, "Hi", *ENDLESS)
    assert reader.stdout.read(1) == "x"

    restart = machine.spawn("--json", "service", "restart")
    wait_until(lambda: "stopping" in machine.ctl("service", "logs").stdout)
    newcomer = machine.spawn("--json", "run", MODEL, *REPLY)
    assert reader.stdout.read(500) == "x" * 500
    assert (restart.poll(), newcomer.poll(), job.pid) == (None, None, before["pid"])

    reader.kill()
    assert len(json.loads(newcomer.communicate(timeout=TIMEOUT)[0])["token_ids"]) == 5
    assert json.loads(restart.communicate(timeout=TIMEOUT)[0])["pid"] == job.pid != before["pid"]


def test_uninstall_keeps_the_users_data_and_says_where(machine, hub):
    online(machine, hub)
    config = machine.configure("threads = 1")
    path = machine.install(env={"HF_TOKEN": fake_hub.TOKEN})["socket"]
    machine.ctl("pull", "test/gated")

    kept = machine.json("service", "uninstall")["kept"]
    assert kept["config"] == str(config)
    assert kept["state"] == str(machine.home / ".local/state/anelm")
    assert (Path(kept["models"]) / "models--test--gated").is_dir()
    assert not accepts(path)
    assert not [path for path in machine.home.rglob("*") if path.suffix in (".socket", ".plist")]
    for file in machine.files_under(machine.home):
        assert fake_hub.TOKEN.encode() not in file.read_bytes(), file
    machine.manager.reboot()
    assert machine.state()["state"] == "not_installed"


def test_a_broken_service_can_be_uninstalled(machine):
    machine.install()
    machine.anelmd.unlink()
    machine.manager.files()[0].unlink()
    assert "Kept:" in machine.ctl("service", "uninstall").stdout
    assert machine.manager.job() is None


def test_a_daemon_started_by_hand_is_noticed_and_left_alone(machine):
    path = machine.state()["socket"]
    daemon = machine.start_by_hand(path)
    assert machine.state()["hand_started_pid"] == daemon.pid
    for verb in ("install", "stop"):
        assert f"`kill {daemon.pid}`" in machine.error("service", verb)
    assert not machine.manager.files()[0].exists()
    assert machine.json("status")["pid"] == daemon.pid

    daemon.kill()  # which leaves its socket behind
    daemon.wait()
    machine.install()
    machine.ctl("service", "stop")
    daemon = machine.start_by_hand(path)
    for verb in ("start", "restart"):
        assert f"`kill {daemon.pid}`" in machine.error("service", verb)


def test_a_refused_config_file_leaves_the_daemon_running(machine):
    pid = machine.install()["pid"]
    config = machine.configure('kv_budget = "lots"')
    for verb in ("restart", "install"):
        message = machine.error("service", verb, env={"no_proxy": "127.0.0.1"})
        assert str(config) in message and "'lots'" in message
    assert machine.json("status")["pid"] == pid


def test_a_daemon_that_cannot_start_is_reported_and_its_log_says_why(machine):
    machine.configure('backend = "ane"')
    assert "`anelmctl service logs`" in machine.error("service", "install")
    assert "Neural Engine" in machine.ctl("service", "logs").stdout
    wait_until(lambda: machine.state()["state"] == "failed")
    machine.configure("")
    assert machine.json("service", "restart")["state"] == "running"


def test_logs_prints_the_last_lines_and_follows(machine):
    machine.install()
    assert " serves " in machine.ctl("service", "logs").stdout
    lines = machine.ctl("service", "logs").stdout.splitlines()
    assert machine.json("service", "logs", "-n", 1) == {"line": lines[-1]}
    assert machine.ctl("service", "logs", "-n", 0).stdout == ""
    assert "whole number" in machine.error("service", "logs", "-n", "many", status=2)

    follower = machine.spawn("service", "logs", "-f")
    assert any(" serves " in line for line in follower.stdout)
    machine.ctl("service", "stop")
    assert any("stopping" in line for line in follower.stdout)
    follower.send_signal(signal.SIGINT)
    assert follower.wait(TIMEOUT) == 130


def test_the_log_goes_to_the_file_that_the_config_names(machine):
    machine.configure('log_file = "~/anelm.log"')
    machine.install()
    assert machine.ctl("service", "logs").stdout == (machine.home / "anelm.log").read_text() != ""


def test_logs_gives_a_failure_from_before_or_after_that_file_was_opened(machine):
    machine.configure('log_file = "~/anelm.log"\nbackend = "ane"')
    machine.error("service", "install")
    assert "Neural Engine" in machine.ctl("service", "logs").stdout

    # The next daemon that a client wakes meets a bad setting, and opens no log.
    machine.configure('log_file = "~/anelm.log"')
    path = machine.json("service", "restart")["socket"]
    machine.let_idle()
    machine.configure('log_file = "~/anelm.log"\nkv_budget = "lots"')
    assert accepts(path)
    wait_until(lambda: "'lots'" in machine.ctl("service", "logs").stdout)


@only("launchd")
def test_a_disabled_job_is_enabled(machine):
    machine.install()
    machine.manager.disabled.update(machine.manager.jobs)
    machine.ctl("service", "stop")
    assert machine.json("service", "start")["state"] == "running"


@only("launchd")
def test_a_hung_daemon_is_killed_by_a_restart(machine):
    pid = machine.install()["pid"]
    (plist,) = machine.manager.files()
    plist.write_text(plist.read_text().replace("<integer>45<", "<integer>1<"))
    machine.manager.job().process.send_signal(signal.SIGSTOP)
    assert machine.json("service", "restart")["pid"] not in (None, pid)


def test_without_a_login_session_the_remedy_is_given(machine):
    machine.manager.logged_in = False
    message = machine.error("service", "install")
    assert "log in" in message and "--system" in message
    assert not machine.files_under(machine.home)


def test_without_a_manager_the_remedy_is_given():
    with contextlib.closing(Machine(None)) as machine:
        for verb in ("install", "uninstall", "start", "stop", "restart", "status", "logs"):
            assert "run `anelmd` yourself" in machine.error("service", verb)
        assert "[Socket]" in machine.ctl("service", "install", "--print").stdout
        assert not machine.files_under(machine.home)


def test_commands_say_when_nothing_is_installed(machine):
    for verb in ("start", "stop", "restart"):
        assert "run `anelmctl service install`" in machine.error("service", verb)
    assert "not installed" in machine.ctl("service", "status", status=1).stdout
    elsewhere = machine.root / "sock"
    assert "--socket" in machine.error("service", "install", "--socket", elsewhere, status=2)


@needs_other_user
def test_the_system_service_runs_as_its_account_and_serves_every_user(machine, hub):
    online(machine, hub)
    personal = {"HF_HOME": machine.home / "hf", "HF_TOKEN": fake_hub.TOKEN}
    done = machine.ctl("service", "install", "--system", env=personal, umask=0o077)
    assert "HF_HOME is not recorded" in done.stderr and "HF_TOKEN is not recorded" in done.stderr
    state = machine.state("--system")
    uid, gid = machine.manager.ids(machine.manager.account)
    assert (uid, gid) == ((452, 452) if machine.manager.name == "launchd" else (64990, 64991))
    assert Path(f"/proc/{state['pid']}").stat().st_uid == uid
    assert state["socket"] == str(machine.root / "run/anelm/anelm.sock")
    config = (machine.root / "etc/anelm/config.toml").stat()
    assert (config.st_uid, config.st_gid, stat.S_IMODE(config.st_mode)) == (0, gid, 0o640)

    at = ("--socket", state["socket"])
    machine.ctl(*at, "pull", "test/tiny")
    assert len(machine.json(*at, "run", "test/tiny", *REPLY, **OTHER_USER)["token_ids"]) == 5
    assert machine.json("service", "status", "--system", **OTHER_USER)["pid"] == state["pid"]
    assert "sudo" in machine.error("service", "restart", "--system", **OTHER_USER)
    refusal = machine.error("service", "logs", "--system", **OTHER_USER)
    assert "sudo" in refusal or "as root" in refusal
    assert " serves " in machine.ctl("service", "logs", "--system").stdout
    assert "add --system" in machine.error("service", "restart")

    assert machine.install("--system")["changed"] is False
    machine.manager.reboot()
    machine.ctl(*at, "status")
    kept = machine.json("service", "uninstall", "--system")["kept"]
    assert kept["account"] == machine.manager.account
    assert (Path(kept["models"]) / "models--test--tiny").stat().st_uid == uid
    assert not machine.files_under(machine.home)


@needs_root
def test_a_program_that_the_account_cannot_reach_is_refused(machine):
    machine.home.chmod(0o700)
    anelmctl = machine.put_programs(machine.home / "bin")
    assert "every user can read" in machine.error(
        "service", "install", "--system", program=anelmctl
    )
    assert not machine.manager.files(system=True)[0].exists()


@needs_root
def test_a_group_that_outlived_the_account_is_used_again(machine):
    if machine.manager.name == "launchd":
        machine.manager.records["Groups"]["_anelm"] = {"PrimaryGroupID": "470"}
    else:
        machine.manager.groups["anelm"] = 470
    machine.install("--system")
    assert machine.manager.ids(machine.manager.account)[1] == 470


@needs_root
def test_sudo_without_system_is_refused(machine):
    assert "add --system" in machine.error("service", "install", env={"SUDO_UID": 501})
