"""The daemon as a process: its socket, settings, signals and log."""

import os
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from harness import ANELMD, TIMEOUT, wait_until
from tiny import CONTEXT, ENDLESS, MODEL, TURN_END, say, write_large_model


def test_a_stale_socket_is_replaced_and_a_clean_stop_leaves_none(new_daemon):
    daemon = new_daemon()
    assert stat.S_IMODE(os.stat(daemon.socket).st_mode) == 0o600
    daemon.process.kill()
    daemon.process.wait()
    assert Path(daemon.socket).is_socket()
    assert daemon.error("status")["reason"] == "NO_DAEMON"
    assert daemon.start().stop() == 0
    assert not Path(daemon.socket).exists()


def test_a_second_daemon_leaves_the_first_alone(new_daemon, daemon):
    second = new_daemon("--socket", daemon.socket, start=False).launch()
    assert second.process.wait(TIMEOUT) == 1
    assert f"already running on {daemon.socket}" in second.log()
    assert daemon.json("status")["pid"] == daemon.process.pid


def test_two_daemons_cannot_share_a_state_folder(new_daemon):
    first = new_daemon()
    state = first.env["ANELM_STATE_DIR"]
    assert stat.S_IMODE(os.stat(state).st_mode) == 0o700
    second = new_daemon("--state-dir", state, start=False).launch()
    assert second.process.wait(TIMEOUT) == 1
    assert f"another daemon is using the state folder {state}" in second.log()
    first.process.kill()
    first.process.wait()
    second.start()


def test_a_log_file_takes_the_log_and_a_failure_to_start(new_daemon, tmp_path):
    file = tmp_path / "logs" / "anelmd.log"
    daemon = new_daemon("--log-file", file)
    second = new_daemon("--log-file", file, "--socket", daemon.socket, start=False).launch()
    assert second.process.wait(TIMEOUT) == 1
    assert daemon.stop() == 0
    assert all(phrase in file.read_text() for phrase in ("already running", "stopping on SIGTERM"))
    assert daemon.log() == second.log() == ""


def test_a_file_in_the_sockets_place_is_kept(new_daemon):
    daemon = new_daemon(start=False)
    Path(daemon.socket).write_text("notes")
    assert daemon.launch().process.wait(TIMEOUT) == 1
    assert "is not a socket" in daemon.log()
    assert Path(daemon.socket).read_text() == "notes"


def test_the_longest_socket_path_works_and_one_more_byte_is_explained(new_daemon, short_folder):
    longest = f"{short_folder}/a b%20?#".ljust(103, "s")
    assert new_daemon(env={"ANELM_SOCKET": longest}).json("status")["socket"] == longest
    daemon = new_daemon(env={"ANELM_SOCKET": longest + "s"}, start=False).launch()
    assert daemon.process.wait(TIMEOUT) != 0
    assert all(phrase in daemon.log() for phrase in ("104 bytes", "limit is 103", "shorter"))
    message = daemon.error("status")["message"]
    assert all(phrase in message for phrase in ("103 bytes", "shorter")), message


def assert_told_of_the_stop(client):
    _, said = client.communicate(timeout=TIMEOUT)
    assert client.returncode == 1
    assert b"stopping" in said or b"shutting down" in said, said


def test_sigterm_in_mid_stream(new_daemon, long_model):
    daemon = new_daemon()
    client = daemon.spawn("run", long_model, "Hi", *ENDLESS)
    assert client.stdout.read(1) == b"x"
    assert daemon.stop() == 0
    assert_told_of_the_stop(client)


def test_the_grace_or_a_second_signal_ends_the_wait_for_a_reply(new_daemon, long_model):
    for grace, signals in (("1s", 1), ("1h", 2)):
        daemon = new_daemon("--stop-grace", grace)
        client = daemon.spawn("run", long_model, "Hi", *ENDLESS)
        assert client.stdout.read(1) == b"x"
        daemon.process.terminate()
        wait_until(lambda daemon=daemon: not Path(daemon.socket).exists())
        if signals == 2:
            assert client.stdout.read(1000) == b"x" * 1000
            assert daemon.process.poll() is None
            daemon.process.send_signal(signal.SIGINT)
        assert daemon.process.wait(TIMEOUT) == 0
        assert_told_of_the_stop(client)


def test_sigterm_in_mid_download(new_daemon, hub):
    daemon = new_daemon(env=hub.env)
    hub.flowing.clear()
    client = daemon.spawn("run", "test/tiny", "Hi")
    assert hub.stalled.wait(TIMEOUT)
    assert daemon.stop() == 0
    assert_told_of_the_stop(client)


def test_sigterm_in_mid_load(new_daemon, copy_model, connect, pb):
    import grpc
    from stubs import reason_of

    daemon, folder = new_daemon("--weights", "int8"), copy_model("smollm2")
    write_large_model(folder)
    request = pb.GenerateRequest(model=str(folder), input={"text": "Hi"})
    stream = connect(daemon).inference.Generate(request, timeout=TIMEOUT)
    assert next(stream).progress.stage == pb.STAGE_LOADING
    assert daemon.stop() == 0
    with pytest.raises(grpc.RpcError) as failure:
        list(stream)
    assert reason_of(failure.value) == "SHUTTING_DOWN"
    assert f"loaded {folder}" not in daemon.log()


def test_a_flag_beats_the_environment_which_beats_the_file(new_daemon, tmp_path):
    file = tmp_path / "config.toml"
    file.write_bytes(b'\xef\xbb\xbfthreads = 3\r\nkv_budget = "3M"\r\nweights = "fp16"\r\n\r\n')
    env = {"ANELM_THREADS": 2, "ANELM_KV_BUDGET": "2M"}
    daemon = new_daemon("--config", file, "--threads", 1, env=env)
    daemon.json("run", MODEL, "Hi", "--max-tokens", 1)
    status = daemon.json("status")
    assert (status["threads"], status["kv_budget_bytes"]) == (1, 2 << 20)
    assert status["loaded_models"][0]["residency"]["weights"] == "bf16"


def test_a_misspelt_setting_stops_the_daemon_and_names_its_line(new_daemon, tmp_path):
    file = tmp_path / "config.toml"
    file.write_text("threads = 1\nthraeds = 2\n")
    daemon = new_daemon("--config", file, start=False).launch()
    assert daemon.process.wait(TIMEOUT) == 2
    assert f"{file}:2" in daemon.log()
    assert "thraeds" in daemon.log()


def test_help_needs_no_settings():
    done = subprocess.run([ANELMD, "--help"], capture_output=True, text=True, env={}, check=True)
    assert "--socket" in done.stdout


def test_the_most_verbose_log_holds_no_prompt_or_reply(new_daemon, copy_model):
    daemon = new_daemon("--log-level", "trace")
    secret, answer = "SecretQuestion", "Zq7Kv"
    reply = say(*answer.encode(), TURN_END)
    session = daemon.json("session", "create", MODEL, "--system", secret)["id"]
    assert daemon.json("run", MODEL, secret, "--session", session, *reply)["text"] == answer
    assert daemon.json("run", MODEL, secret, "--raw", "--stop", secret, *reply)["text"] == answer
    daemon.json("session", "show", session)
    daemon.json("tokenize", MODEL, secret)
    daemon.json("score", MODEL, secret)
    daemon.error("run", MODEL, secret * (CONTEXT // 4))
    quoting = copy_model("qwen3")
    (quoting / "chat_template.jinja").write_text("{{ raise_exception(messages[0].content) }}")
    assert secret in daemon.error("run", quoting, secret)["message"]
    assert daemon.stop() == 0
    assert "TEMPLATE_REJECTED" in daemon.log()
    assert secret not in daemon.log()
    assert answer not in daemon.log()


def test_all_works_on_the_poller_that_grpc_uses_on_macos(new_daemon, long_model):
    daemon = new_daemon(env={"GRPC_POLL_STRATEGY": "poll"})
    session = daemon.json("session", "create", long_model)["id"]
    command = ("run", long_model, "Hi", "--session", session)
    client = daemon.spawn(*command, *ENDLESS)
    assert client.stdout.read(1) == b"x"
    client.kill()
    wait_until(lambda: not daemon.json("session", "show", session)["busy"])
    assert daemon.ctl(*command, *say(*b"ok", TURN_END)).stdout == "ok"
    assert daemon.error("run", MODEL, input="x" * (4 << 20))["reason"] == "CONTEXT_OVERFLOW"
    client = daemon.spawn(*command, *ENDLESS)
    assert client.stdout.read(1) == b"x"
    assert daemon.stop() == 0
    assert_told_of_the_stop(client)
