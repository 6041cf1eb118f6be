"""`anelmctl doctor` finds each fault, and its remedy cures it."""

import contextlib
import os
import pwd
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import MODELS, wait_until
from managers.machine import OTHER_USER, Machine, needs_linux, needs_other_user, needs_root, only

pytestmark = needs_linux


def examine(machine, *flags, **options):
    """The faults, as "message: remedy" by check."""
    done = machine.json("doctor", "--min-free", 0, *flags, status=None, **options)
    faults = [finding for finding in done["findings"] if finding["outcome"] == "fault"]
    assert done["faults"] == len(faults)
    found = {}
    for fault in faults:
        found[fault["check"]] = found.get(fault["check"], "") + "{message}: {remedy}\n".format(
            **fault
        )
    return found


def assert_cured(machine, check, words, *flags, by="install"):
    """The one fault is this one, and the `service` command that it names cures it."""
    faults = examine(machine, *flags)
    assert list(faults) == [check] and words in faults[check], faults
    assert f"anelmctl service {by}" in faults[check]
    machine.ctl("service", by, *flags)
    assert examine(machine, *flags) == {}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_healthy_install_has_no_fault(machine):
    machine.install()
    machine.let_idle()
    assert machine.ctl("doctor", "--min-free", 0).stdout.endswith("\nNo faults.\n")
    findings = machine.json("doctor", "--min-free", 0)["findings"]
    assert {finding["outcome"] for finding in findings} == {"ok"}
    assert {finding["check"] for finding in findings} == {
        *("definition", "program", "config", "service", "daemon", "versions", "hub", "state"),
        *("disk", *["privacy"] * (machine.manager.name == "launchd")),
    }


@needs_other_user
def test_a_healthy_system_service_has_no_fault_for_anyone(machine):
    machine.install("--system")
    assert examine(machine, "--system") == examine(machine) == examine(machine, **OTHER_USER) == {}


def test_no_daemon_and_no_service(machine):
    assert "`anelmctl service install`" in examine(machine)["daemon"]
    text = machine.ctl("doctor", "--min-free", 0, status=1).stdout
    assert "FAULT" in text and text.endswith("\n1 fault.\n")


def test_without_a_manager_a_daemon_started_by_hand_is_enough():
    with contextlib.closing(Machine(None)) as machine:
        assert "run `anelmd`" in examine(machine)["daemon"]
        machine.start_by_hand(machine.home / ".local/state/anelm/anelm.sock")
        assert examine(machine) == {}
        assert "running daemon uses" in examine(machine, env={"HF_HOME": machine.home})["hub"]


def test_a_stopped_service(machine):
    machine.install()
    machine.ctl("service", "stop")
    assert_cured(machine, "service", "is stopped", by="start")


def test_a_daemon_that_crashed(machine):
    machine.install()
    job = machine.manager.job()
    job.process.kill()
    wait_until(lambda: job.status)
    assert "`anelmctl service logs`" in examine(machine)["service"]


def test_a_deleted_socket(machine):
    path = Path(machine.install()["socket"])
    path.unlink()
    assert_cured(machine, "service", "is missing")


def test_a_daemon_started_by_hand_in_the_services_place(machine):
    path = machine.install()["socket"]
    machine.ctl("service", "stop")
    daemon = machine.start_by_hand(path)
    assert f"`kill {daemon.pid}`" in examine(machine)["daemon"]


def test_a_missing_program(machine):
    old = machine.put_programs(machine.root / "old")
    machine.install(program=old)
    shutil.rmtree(old.parent)
    assert_cured(machine, "program", f"'{old.with_name('anelmd')}' is missing")


def test_another_installations_program(machine):
    machine.install(program=machine.put_programs(machine.root / "other"))
    assert_cured(machine, "program", f"this anelmctl came with {machine.anelmd}")


def test_an_older_template(machine):
    machine.install()
    edit(machine.manager.files()[-1], "service format 1", "service format 0")
    assert_cured(machine, "definition", "an older one")


@pytest.mark.parametrize("text", ["", '<plist><key>ProgramArguments</key><string>\nExecStart=:"\\'])
def test_a_damaged_definition(machine, text):
    machine.install()
    for path in machine.manager.files():
        path.write_text(text)
    assert "incomplete" in examine(machine)["definition"]
    machine.install()
    assert examine(machine) == {}


def test_a_wrong_mode(machine):
    machine.install()
    machine.manager.files()[0].chmod(0o666)
    assert_cured(machine, "permissions", "mode 0666")


def test_a_secret_that_others_can_read(machine):
    machine.env["https_proxy"] = "http://me:s3cret@127.0.0.1:9"
    machine.install()
    (path,) = (file for file in machine.files_under(machine.home) if b"s3cret" in file.read_bytes())
    path.chmod(0o644)
    assert_cured(machine, "permissions", "its secret")


@needs_root
def test_a_wrong_owner(machine):
    machine.install()
    os.chown(machine.manager.files()[0], 65534, -1)
    assert_cured(machine, "permissions", f"belongs to {pwd.getpwuid(65534).pw_name}, not root")


def test_a_socket_that_apps_do_not_look_at(machine):
    machine.install(env={"XDG_RUNTIME_DIR": machine.root})
    assert "but apps look at" in examine(machine)["socket"]
    machine.install()
    assert examine(machine) == {}


def test_anelm_socket_pointing_elsewhere(machine):
    path = machine.install()["socket"]
    elsewhere = {"ANELM_SOCKET": machine.root / "sock"}
    assert "leave out ANELM_SOCKET" in examine(machine, env=elsewhere)["socket"]
    assert "unset it" in machine.ctl("service", "install", env=elsewhere).stderr
    assert examine(machine, env={"ANELM_SOCKET": f"unix://{path}"}) == {}


def test_a_program_of_another_version(machine):
    machine.install()
    machine.pretend_version("9.9.9")
    assert f"{machine.anelmd} is 9.9.9" in examine(machine)["versions"]


def test_a_daemon_of_another_version(machine, pb):
    import grpc

    status = pb.GetStatusResponse(version="0.0.1").SerializeToString()
    methods = {"GetStatus": grpc.unary_unary_rpc_method_handler(lambda *_: status)}
    service = grpc.method_handlers_generic_handler("anelm.v1.AdminService", methods)
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [service])
        server.add_insecure_port(f"unix:{machine.root}/old.sock")
        server.start()
        try:
            faults = examine(machine, "--socket", machine.root / "old.sock")
        finally:
            server.stop(0).wait()
    assert list(faults) == ["versions"] and "the running daemon is 0.0.1" in faults["versions"]


def test_a_daemon_from_before_an_upgrade(machine):
    current = machine.root / "current"
    current.symlink_to(machine.put_programs(machine.root / "1").parent)
    machine.anelmctl = current / "anelmctl"
    machine.install()
    current.unlink()
    current.symlink_to(machine.put_programs(machine.root / "2").parent)
    assert_cured(machine, "versions", f"is now {machine.root}/2/anelmd", by="restart")


@only("launchd")
@pytest.mark.parametrize(
    "folder",
    [
        *("home/Desktop", "home/Documents", "home/downloads", "home/Library/Mobile Documents"),
        *("Volumes/Backup", "Users/ann/Desktop"),
    ],
)
def test_a_cache_in_a_protected_folder(machine, folder):
    machine.env["HF_HUB_CACHE"] = machine.root / folder / "models"
    assert "macOS keeps services out" in machine.ctl("service", "install").stderr
    faults = examine(machine)
    assert list(faults) == ["privacy"] and "the model cache" in faults["privacy"]


@only("launchd")
def test_the_program_the_state_and_an_aliass_model_in_protected_folders(machine):
    machine.anelmctl = machine.put_programs(machine.home / "Downloads/anelm")
    model = shutil.copytree(MODELS / "smollm2", machine.home / "Desktop/model")
    (machine.home / "Documents").mkdir()
    (machine.home / "link").symlink_to("Documents")
    machine.configure('state_dir = "~/link/state"')
    machine.install()
    machine.ctl("alias", "mine", model)
    fault = examine(machine)["privacy"]
    for words in ("the program", "the state folder", "the alias 'mine'", "Full Disk Access"):
        assert words in fault


def test_folders_that_only_look_protected(machine):
    (machine.root / "Volumes").mkdir()
    (machine.root / "Volumes/Macintosh HD").symlink_to(machine.root)
    machine.env["HF_HOME"] = machine.root / "Volumes/Macintosh HD/home/Documents2"
    if machine.manager.name == "systemd":
        machine.env["HF_HUB_CACHE"] = machine.home / "Documents"
    machine.install()
    assert examine(machine) == {}


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("HF_HOME", "~/other", "the cache is"),
        ("HF_ENDPOINT", "http://me:s3cret@127.0.0.1:9", "http://***@127.0.0.1:9 here"),
        ("HF_HUB_OFFLINE", None, "offline mode is off here, but on"),
        ("HF_TOKEN", "hf_s3cret", "different access tokens"),
        ("https_proxy", "me:s3cret@127.0.0.1:9", "https_proxy is ***@127.0.0.1:9 here, but unset"),
    ],
)
def test_hub_settings_that_differ(machine, name, value, words):
    machine.install()
    machine.env[name] = value
    assert "s3cret" not in machine.ctl("doctor", status=1).stdout
    assert_cured(machine, "hub", words)


def test_a_config_file_that_the_daemon_refuses(machine):
    machine.install()
    config = machine.configure("thread = 2")
    faults = examine(machine)
    assert list(faults) == ["config"] and str(config) in faults["config"]
    assert "threads" in faults["config"]


def test_a_stop_grace_beyond_the_exit_timeout(machine):
    machine.install()
    machine.configure('stop_grace = "5m"')
    assert_cured(machine, "config", "kills the daemon after 45 s")


@only("launchd")
def test_a_log_file_that_the_plist_has_not_followed(machine):
    machine.install()
    for text in ('log_file = "~/anelm.log"', ""):
        machine.configure(text)
        assert_cured(machine, "config", "log_file was set or unset")


@needs_root
@only("systemd")
def test_a_folder_that_the_confined_service_may_not_write(machine):
    machine.install("--system")
    (machine.root / "etc/anelm/config.toml").write_text(f"hub.cache = '{machine.root}/models'")
    assert_cured(machine, "config", "lets the daemon write", "--system")


def test_a_state_folder_that_others_can_read(machine):
    state = machine.home / "it's state"
    machine.configure(f'state_dir = "{state}"')
    machine.install()
    state.mkdir(exist_ok=True)
    state.chmod(0o755)
    subprocess.run(shlex.split(examine(machine)["state"].split("`")[1]), check=True)
    assert examine(machine) == {}


def test_little_free_disk(machine):
    machine.install()
    beyond = (shutil.disk_usage(machine.root).total >> 30) + 1
    findings = machine.json("doctor", "--min-free", beyond, status=1)["findings"]
    (fault,) = (finding for finding in findings if finding["outcome"] == "fault")
    assert fault["check"] == "disk" and "`anelmctl rm`" in fault["remedy"]
