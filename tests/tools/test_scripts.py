"""The scripts in tools/, on systems that are played by stand-ins."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from fake_machine import DEBIAN, MACOS, RUST, FakeMachine

SET_UP = ("apt-get", "brew install", "rustup", "curl", "cmake", "python3 -m venv")
OLD_RUST = {"cargo": ":", "rustc": "echo rustc 1.9.0"}


@pytest.fixture
def bare(tmp_path):
    return FakeMachine(tmp_path)


@pytest.fixture
def debian(bare):
    bare.provide(DEBIAN | RUST)
    return bare


def assert_daemon_is_gone(machine):
    with pytest.raises(ProcessLookupError):
        os.kill(int((machine.home / "pid").read_text()), 0)
    words = machine.calls("anelmd")[0].split()
    assert not Path(words[words.index("--socket") + 1]).parent.exists()


@pytest.mark.parametrize("prompt", ["Why?", "--json $(id) * 'two  words'"])
def test_standard_output_is_the_answer_alone(debian, prompt):
    out, _ = debian.run("quickstart", prompt)
    assert out == f"You said: {prompt}"
    assert_daemon_is_gone(debian)


def test_only_missing_packages_are_installed_and_they_are_announced_first(debian):
    (debian.home / "installed").write_text("cmake\nlibcurl4-gnutls-dev\n")
    _, err = debian.run("quickstart")
    [install] = debian.calls("apt-get install")
    assert "libgrpc++-dev" in install.split()
    assert not {"cmake", "libcurl4-openssl-dev", "libgtest-dev"} & set(install.split())
    assert err.index("libgrpc++-dev") < err.index("apt chatter")


def test_a_user_installs_through_sudo_or_is_told_what_root_must_run(debian):
    debian.provide({"id": "echo 501"})
    _, err = debian.run("quickstart", status=1)
    assert "as root" in err
    assert "libgrpc++-dev" in err
    debian.provide({"sudo": '"$@"'})
    debian.run("quickstart")
    assert len(debian.calls("sudo")) == len(debian.calls("apt-get")) == 2


@pytest.mark.parametrize("system", [DEBIAN, MACOS], ids=["debian", "macos"])
def test_no_set_up_is_repeated_in_either_order(bare, system):
    bare.provide(system)
    bare.run("quickstart")
    bare.run("check")
    for script in ("quickstart", "check"):
        bare.run(script)
        assert bare.calls(*SET_UP) == []
        assert not [call for call in bare.calls("") if " pull " in call or "-m pip" in call]


@pytest.mark.parametrize(
    ("system", "installer"),
    [
        (DEBIAN | OLD_RUST, "apt-get install"),
        (MACOS, "brew install rust"),
        (DEBIAN | OLD_RUST | {"rustup": 'cp "$HOME"/new-rust/* "$HOME/bin"'}, "rustup toolchain"),
        (
            DEBIAN
            | {
                "apt-cache": "echo '  Candidate: 1.85.0'",
                "curl": "echo 'cd; mkdir .cargo; cp -R new-rust .cargo/bin'",
            },
            "curl",
        ),
    ],
    ids=["debian", "homebrew", "own-rustup", "new-rustup"],
)
def test_a_missing_or_old_rust_is_installed(bare, system, installer):
    bare.provide(system)
    bare.run("quickstart")
    assert any("rust" in call for call in bare.calls(installer))


def test_another_system_is_told_what_it_needs(bare):
    (bare.home / "bin/cmake").unlink()
    _, err = bare.run("quickstart", status=1)
    assert "gRPC" in err
    assert "cmake is missing" in err


def test_only_the_programs_are_built_with_as_many_jobs_as_memory_allows(bare):
    bare.provide(MACOS)
    bare.run("quickstart")
    assert bare.calls("ninja")[-1].endswith("-j 5 bin/anelmd bin/anelmctl")
    (bare.home / "worker").touch()
    bare.provide({"sysctl": '[ "$2" = hw.ncpu ] && echo 3 || echo 68719476736'})
    bare.run("quickstart")
    assert bare.calls("ninja")[-1].endswith("-j 3 bin/anelmd bin/anelmctl bin/anelm-worker")


def test_the_suggested_commands_run_as_printed(debian):
    _, err = debian.run("quickstart")
    commands = [line for line in err.splitlines() if line.startswith("  /")]
    assert len(commands) == 4
    debian.provide({"anelmd": ":"}, debian.clone / "build/bin")
    for command in commands:
        subprocess.run(["/bin/sh", "-c", command], env={"HOME": str(debian.home)}, check=True)


def test_a_failure_shows_the_log_and_stops_the_daemon(debian):
    _, err = debian.run("quickstart", "fail", status=1)
    assert "daemon chatter" in err
    assert_daemon_is_gone(debian)


def test_a_daemon_that_cannot_start_is_explained(debian):
    debian.provide({"anelmd": "echo no room; exit 1"}, debian.clone / "build/bin")
    _, err = debian.run("quickstart", status=1)
    assert "no room" in err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_daemon(debian, number):
    process = debian.start("quickstart", "hang")
    assert process.stdout.read(3) == "You"
    os.killpg(process.pid, number)
    process.communicate(timeout=30)
    assert process.returncode != 0
    assert_daemon_is_gone(debian)


def test_an_empty_prompt_is_refused_before_any_work(debian):
    _, err = debian.run("quickstart", " ", status=1)
    assert "empty" in err
    assert debian.calls("") == []


def test_check_ends_with_both_summaries(debian):
    out, _ = debian.run("check")
    assert out.endswith("100% tests passed, 0 tests failed out of 3\n== 2 passed ==\n")


def test_check_fails_if_either_runner_does(debian):
    (debian.home / "pytest-fails").touch()
    debian.run("check", status=1)
    (debian.home / "pytest-fails").unlink()
    debian.provide({"ctest": "exit 8"})
    debian.run("check", status=1)
    assert debian.calls("python3 -m pytest")


def test_python_packages_are_installed_again_when_their_list_changes(debian):
    debian.run("check")
    (debian.clone / "tools/scripts/requirements.txt").write_text("pytest==1\n")
    debian.run("check")
    assert debian.calls("python3 -m pip install")


@pytest.mark.parametrize(("kind", "generator"), [("deb", "DEB"), ("tarball", "TGZ")])
def test_a_package_needs_only_what_is_installed_to_be_built(debian, kind, generator):
    debian.provide({"cpack": ":"})
    debian.run("package", kind)
    assert "patchelf" in debian.calls("apt-get install")[-1]
    assert debian.calls("ninja")[-1].endswith(" installable")
    assert debian.calls("cpack")[-1].endswith(f"-G {generator}")


def test_a_package_that_cannot_be_made_here_is_refused_before_any_work(bare):
    bare.provide(MACOS)
    assert "make a tarball" in bare.run("package", "deb", status=1)[1]
    assert "give deb, tarball or formula" in bare.run("package", "rpm", status=1)[1]
    assert bare.calls(*SET_UP) == []


def test_check_newest_builds_apart_and_fails_if_a_test_does(debian):
    assert "install micromamba" in debian.run("check-newest", status=1)[1]
    debian.provide({"micromamba": ":"})
    debian.run("check-newest")
    assert f"-DCMAKE_PREFIX_PATH={debian.clone}/build-newest/libraries" in debian.calls("cmake")[0]
    debian.provide({"ctest": "exit 8"})
    debian.run("check-newest", status=1)
    assert debian.calls("python3 -m pytest")
