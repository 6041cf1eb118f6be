"""`anelmctl key`, and key files as people save them."""

import codecs
import hashlib
import json
import os
import stat
import subprocess

import pytest
from harness import GATEWAY, TIMEOUT

LIST = "/v1/models"
SECRET = "sk-Local_1+/=="


@pytest.fixture
def shell(new_daemon, tmp_path):
    """Runs anelmctl in a home of its own, with no daemon."""
    return new_daemon(start=False, env={"HOME": tmp_path, "ANELM_SERVICE_ROOT": tmp_path})


def names(shell, *flags):
    return [key["name"] for key in shell.json("key", "list", *flags)["keys"]]


def test_a_key_is_shown_once_and_only_its_digest_is_kept(shell, tmp_path):
    assert "key add" in shell.ctl("key", "list").stderr
    done = shell.ctl("key", "add", "editor", umask=0)
    (secret,) = done.stdout.splitlines()
    assert "http://127.0.0.1:26356/v1" in done.stderr and secret not in done.stderr
    (file,) = tmp_path.rglob("gateway-keys.json")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    (kept,) = json.loads(file.read_text())["keys"]
    assert kept["sha256"] == hashlib.sha256(secret.encode()).hexdigest()
    assert secret not in file.read_text() + shell.ctl("key", "list").stdout


def test_keys_are_listed_with_their_settings_and_revoked_all_or_none(shell):
    flags = ("--model", "org/model", "--priority", "background", "--drop-tools")
    added = [shell.json("key", "add", "a", *flags), shell.json("key", "add", "b")]
    listed = shell.json("key", "list")["keys"]
    settings = [(key["model"], key["priority"], key["drop_tools"]) for key in listed]
    assert settings == [("org/model", "background", True), (None, "normal", False)]
    assert all(key.items() <= full.items() for key, full in zip(listed, added, strict=True))
    assert shell.ctl("key", "list").stdout.splitlines()[1].split()[:4] == [
        *("a", "background", "org/model", "yes")
    ]

    assert "no key 'c'" in shell.error("key", "revoke", "a", "c")["message"]
    message = shell.error("key", "revoke", added[1]["key"])["message"]
    assert "key revoke b" in message and added[1]["key"] not in message
    assert names(shell) == ["a", "b"]
    assert shell.json("key", "revoke", "b", "a", "b") == {"revoked": ["a", "b"]}
    assert names(shell) == []


def test_bad_keys_are_refused(shell, tmp_path):
    shell.ctl("key", "add", "taken")
    assert "key revoke taken" in shell.error("key", "add", "taken")["message"]
    for name in ("", "my editor", "a/b", "é", "x" * 65):
        assert "my-editor" in shell.error("key", "add", name, status=2)["message"]
    for model in (tmp_path, "./model"):
        message = shell.error("key", "add", "app", "--model", model, status=2)["message"]
        assert "anelmctl alias" in message
    assert (
        "no regular file" in shell.error("key", "add", "a", "--api-key-file", tmp_path)["message"]
    )
    assert names(shell) == ["taken"]


def test_keys_that_are_added_at_once_are_all_kept(shell):
    clients = [shell.spawn("key", "add", f"app{number}") for number in range(8)]
    assert [client.wait(TIMEOUT) for client in clients] == [0] * 8
    assert len(names(shell)) == 8


def test_a_link_to_the_key_file_stays_a_link(shell, tmp_path):
    shell.ctl("key", "add", "a", "--api-key-file", tmp_path / "real")
    (tmp_path / "link").symlink_to("real")
    shell.ctl(
        "key", "add", "b", env=shell.env | {"ANELM_GATEWAY_API_KEY_FILE": "link"}, cwd=tmp_path
    )
    assert names(shell, "--api-key-file", tmp_path / "real") == ["a", "b"]


def test_a_file_of_one_key_works_however_it_was_saved(stocked_daemon, new_gateway, tmp_path):
    file = tmp_path / "my key.txt"
    file.write_text("another")
    gateway = new_gateway(stocked_daemon, key_file=file, key=SECRET)
    for saved in (
        *(f"{SECRET}{end}".encode() for end in ("", "\n", "\r\n", " \n\n")),
        codecs.BOM_UTF8 + f"\n\t{SECRET}\r\n".encode(),
        codecs.BOM_UTF16_LE + f"{SECRET}\r\n".encode("utf-16-le"),
        codecs.BOM_UTF16_BE + f"{SECRET}\r\n".encode("utf-16-be"),
    ):
        file.write_bytes(saved)
        assert gateway.request(LIST).status == 200, saved
    file.write_text("\n")
    for key in (SECRET, " "):
        gateway.request(LIST, key=key).error(401, "invalid_api_key")


def test_a_list_of_keys_survives_an_editor(stocked_daemon, new_gateway):
    gateway = new_gateway(stocked_daemon)
    text = json.dumps(json.loads(gateway.key_file.read_text()), indent="\t", sort_keys=True)
    for encoding in ("utf-8-sig", "utf-16"):
        gateway.key_file.write_text(text, encoding, newline="\r\n")
        assert gateway.request(LIST).status == 200
    gateway.add_key("next")
    assert gateway.request(LIST).status == 200


def test_a_key_may_come_through_a_pipe(stocked_daemon, new_gateway):
    reader, writer = os.pipe()
    os.write(writer, SECRET.encode())
    os.close(writer)
    gateway = new_gateway(
        stocked_daemon, key_file=f"/dev/fd/{reader}", key=SECRET, pass_fds=[reader]
    )
    os.close(reader)
    assert [gateway.request(LIST).status for _ in range(2)] == [200, 200]


def test_a_file_of_one_key_is_never_rewritten(shell, tmp_path):
    (file := tmp_path / "key").write_text(SECRET)
    assert names(shell, "--api-key-file", file) == ["default"]
    for command in (("add", "app"), ("revoke", "default")):
        assert "just one key" in shell.error("key", *command, "--api-key-file", file)["message"]
    assert file.read_text() == SECRET


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "there is no key file"),
        (f"{SECRET}\n{SECRET}2\n", "one key"),
        (f"export KEY={SECRET}", "one key"),
        (f"OPENAI_API_KEY={SECRET}", "only the key"),
        (f'"{SECRET}"', "only the key"),
        (f"{SECRET}%41", "escape"),
        ("{\\rtf1\\ansi " + SECRET + "}", "plain text"),
        ('{"version": 1, "keys": [', "not valid JSON"),
        (json.dumps({"version": 1, "keys": [{"name": "a", "sha256": SECRET}]}), "64 lower-case"),
        (json.dumps({"version": 1, "keys": [SECRET]}), "an object"),
        (json.dumps({"version": 2, "keys": []}), "newer anelmctl"),
    ],
)
def test_an_unusable_file_is_refused_untouched_and_unquoted(shell, tmp_path, text, cause):
    file = tmp_path / "keys"
    if text is not None:
        file.write_text(text)
        assert cause in shell.error("key", "add", "app", "--api-key-file", file)["message"]
        assert file.read_text() == text
    command = [GATEWAY, "--check", "--api-key-file", file]
    done = subprocess.run(command, env=shell.env, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 2 and cause in done.stderr and str(file) in done.stderr
    assert SECRET not in done.stderr
