"""`anelmctl service gateway`, with the real programs under stand-in managers."""

import contextlib
import plistlib
import shutil
import signal
import socket
import subprocess

import pytest
import released_services
from gateway_harness import CHAT, Client, user
from harness import GATEWAY, TIMEOUT, free_port, wait_until
from managers.machine import Machine, needs_linux, only, write_script
from tiny import MODEL

pytestmark = needs_linux

SERVICE = ("service", "gateway")
LIST = "/v1/models"


@pytest.fixture
def port(machine):
    """A free one, which the shell's variable gives to the job."""
    number = free_port()
    machine.env["ANELM_GATEWAY_LISTEN"] = number
    return number


def install(machine, *flags, **options):
    return machine.json(*SERVICE, "install", *flags, **options)


def state(machine):
    return machine.json(*SERVICE, "status", status=None)["state"]


def listens(port):
    """Whether the gateway answers. With no key, it calls no daemon."""
    try:
        return Client(port, "wrong").request(LIST).status == 401
    except ConnectionError:
        return False


def test_an_app_reaches_the_daemon_through_it_also_after_a_reboot(machine, port):
    machine.install()
    machine.ctl("alias", "default", MODEL)
    installed = install(machine)
    assert (installed["state"], installed["base_url"]) == ("running", f"http://127.0.0.1:{port}/v1")
    assert installed["files"] == [str(machine.manager.gateway_file())]
    added = machine.json("key", "add", "app", env={"ANELM_GATEWAY_LISTEN": None})
    assert added["base_url"] == installed["base_url"]
    client = Client(port, added["key"])
    assert client.chat("Hi", max_tokens=1).status == 200

    machine.manager.reboot()
    wait_until(lambda: listens(port))
    assert machine.manager.job().pid == 0
    assert client.chat("Hi", max_tokens=1).status == 200

    assert machine.json("doctor", "--min-free", 0)["faults"] == 0
    machine.ctl(*SERVICE, "stop")
    assert "service gateway start" in machine.ctl("doctor", "--min-free", 0, status=1).stdout
    assert "service gateway uninstall" in machine.ctl("service", "uninstall").stderr


@only("systemd")
def test_it_lets_an_idle_daemon_exit_and_wakes_the_next(machine, port):
    machine.configure('idle_exit = "1s"')
    machine.install()
    install(machine)
    client = Client(port, machine.json("key", "add", "app")["key"])
    assert client.request(LIST).status == 200
    wait_until(lambda: machine.manager.job().status == 0)
    assert client.request(LIST).status == 200


def test_every_command_is_safe_to_repeat(machine, port):
    for verb in ("start", "stop", "restart"):
        assert "run `anelmctl service gateway install`" in machine.error(*SERVICE, verb)
    notes = machine.ctl(*SERVICE, "install").stderr
    assert "anelmctl key add" in notes and "anelmctl service install" in notes
    pid = machine.manager.gateway_job().pid
    again = install(machine)
    assert (again["changed"], again["pid"]) == (False, pid)
    assert machine.json(*SERVICE, "start")["pid"] == pid
    assert machine.json(*SERVICE, "restart")["pid"] not in (None, pid)
    assert "serving" in machine.ctl(*SERVICE, "logs").stdout
    for _ in range(2):
        assert machine.json(*SERVICE, "stop")["state"] == "stopped"
    assert machine.json(*SERVICE, "status", status=1)["pid"] is None
    assert machine.json(*SERVICE, "start")["state"] == "running"

    machine.ctl("key", "add", "app")
    assert [machine.json(*SERVICE, "uninstall")["changed"] for _ in range(2)] == [True, False]
    machine.manager.reboot()
    assert (state(machine), machine.manager.gateway_job()) == ("not_installed", None)
    assert len(machine.json("key", "list")["keys"]) == 1
    assert not list(machine.home.rglob("*.previous"))


@pytest.mark.parametrize("source", released_services.SAMPLES, ids=lambda path: path.stem)
def test_the_services_that_a_release_installed_still_start_with_their_settings(machine, source):
    port = free_port()
    released_services.lay_out(source, machine, port)
    assert machine.json("service", "start")["state"] == "running"
    assert machine.json(*SERVICE, "start")["base_url"] == f"http://127.0.0.1:{port}/v1"
    machine.ctl("alias", "default", MODEL)
    client = Client(port, machine.json("key", "add", "app")["key"])
    assert client.chat("Hi", max_tokens=1).status == 200
    assert client.request(LIST, headers={"Host": released_services.HOST}).status == 200

    hub_cache = machine.home / released_services.HUB_HOME / "hub"
    hub_cache.mkdir(parents=True, exist_ok=True)
    assert machine.json(*SERVICE, "uninstall")["changed"]
    assert machine.json("service", "uninstall")["kept"]["models"] == str(hub_cache)


def test_its_settings_reach_the_gateway_and_the_key_commands(machine, port, new_daemon):
    daemon = new_daemon()
    file = "it's & <100%> $X é"
    machine.ctl("key", "add", "first", "--api-key-file", file)
    origins = ("--allow-origin", "https://a.test", "--allow-origin", "https://b.test")
    lasting = ("--api-key-file", file, "--socket", daemon.socket)
    install(machine, *lasting, "--allow-host", "box.test", *origins)
    client = Client(port, machine.json("key", "add", "second")["key"])
    assert machine.json("key", "list")["file"] == str(machine.root / file)
    for origin in origins[1::2]:
        assert client.request(LIST, headers={"Host": "box.test", "Origin": origin}).status == 200

    assert "--allow-host box.test" in machine.ctl(*SERVICE, "install", *lasting, *origins).stderr
    client.request(LIST, headers={"Host": "box.test"}).error(403, "host_not_allowed")


def test_a_restart_lets_a_reply_flow_on(machine, port, new_daemon, long_model):
    daemon = new_daemon()
    daemon.ctl("alias", "default", long_model)
    install(machine, "--socket", daemon.socket)
    job = machine.manager.gateway_job()
    client = Client(port, machine.json("key", "add", "app")["key"])
    request = {"messages": user("Hi"), "stream": True, "logit_bias": {ord("x"): 100}}
    with client.send(CHAT, request).getresponse() as response:
        restart = machine.spawn(*SERVICE, "restart")
        wait_until(lambda: client.request(LIST).status == 503)
        assert b'"content": "x' in response.read(2000)
    assert (restart.wait(TIMEOUT), job.signals) == (0, [signal.SIGTERM])


def test_a_gateway_that_dies_is_started_again(machine, port):
    pid = install(machine)["pid"]
    machine.manager.gateway_job().process.kill()
    wait_until(lambda: machine.manager.gateway_job().pid not in (0, pid))


def test_what_would_fail_is_refused_and_leaves_the_gateway_running(machine, port):
    pid = install(machine)["pid"]
    with socket.create_server(("127.0.0.1", 0)) as other:
        for flags, status, words in [
            (["--listen", other.getsockname()[1]], 1, "another --listen"),
            (["--listen", "nowhere"], 1, "no address"),
            (["--listen", 0], 2, "fixed port"),
            (["--allow-origin", "site.test"], 1, "http://localhost:3000"),
            (["--allow-host", "a\nExecStartPre=b"], 1, "control character"),
            (["--api-key-file", "absent"], 1, "anelmctl key add"),
        ]:
            assert words in machine.error(*SERVICE, "install", *flags, status=status)
    assert "each user's own" in machine.error("service", "--system", "gateway", "install", status=2)
    assert machine.json(*SERVICE, "status")["pid"] == pid


def test_a_gateway_that_cannot_start_is_reported_and_its_log_says_why(machine, port):
    script = '[ "$1" = --check ] || { echo "out of luck" >&2; exit 1; }'
    write_script(machine.anelmctl.with_name(GATEWAY.name), script)
    assert "`anelmctl service gateway logs`" in machine.error(*SERVICE, "install")
    assert "out of luck" in machine.ctl(*SERVICE, "logs").stdout
    wait_until(lambda: state(machine) == "failed")


@only("launchd")
def test_the_plist_keeps_it_alive_and_outwaits_its_replies(machine):
    (file,) = install(machine, "--print")["files"]
    plist = plistlib.loads(file["text"].encode())
    assert plist["ProgramArguments"] == [str(machine.anelmctl.with_name(GATEWAY.name))]
    assert (plist["RunAtLoad"], plist["KeepAlive"]) == (True, {"SuccessfulExit": False})
    assert 30 < plist["ExitTimeOut"] <= 60
    assert not machine.files_under(machine.home)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@only("systemd")
def test_systemd_accepts_the_unit(machine):
    (file,) = install(machine, "--print", "--allow-origin", "http://localhost:*")["files"]
    unit = machine.root / machine.manager.gateway_file().name
    unit.write_text(file["text"])
    command = [shutil.which("systemd-analyze"), "verify", "--user", "--man=no", unit]
    done = subprocess.run(command, env=machine.shell(), capture_output=True, timeout=TIMEOUT)
    assert done.returncode == 0 and b"anelm" not in done.stdout + done.stderr, done.stderr


def test_without_a_manager_the_remedy_is_given():
    with contextlib.closing(Machine(None)) as machine:
        shutil.copy(GATEWAY, machine.anelmctl.parent)
        for verb in ("install", "uninstall", "start", "stop", "restart", "status", "logs"):
            assert "run `anelm-gateway` yourself" in machine.error(*SERVICE, verb)
        assert "[Service]" in machine.ctl(*SERVICE, "install", "--print").stdout
