"""tools/lint/check_sources.py reuses a pass only while nothing that decides it has changed."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "tools/lint/check_sources.py"
SETTINGS = "Checks: '-*,{}'\nWarningsAsErrors: '*'\nHeaderFilterRegex: daemon\n"
HEADER = "inline int* Nothing() {{ return {}; }}\n"


class Clone:
    def __init__(self, root):
        self.root = root
        self.write(".clang-tidy", SETTINGS.format("modernize-use-nullptr"))
        self.write("daemon/a.h", HEADER.format("nullptr"))
        self.write("daemon/a.cc", '#include "daemon/a.h"\ntypedef int Number;\n')
        self.configure()

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def configure(self, *flags):
        compiler = ["c++", f"-I{self.root}", *flags, "-o", "a.o", "-c"]
        sources = map(str, self.root.glob("daemon/*.c*"))
        entries = [{"file": file, "command": shlex.join([*compiler, file])} for file in sources]
        self.write("build/compile_commands.json", json.dumps(entries))

    def check(self, kind):
        tool = {"tidy": "clang-tidy", "macos": "zig"}[kind]
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
        places = ["--root", self.root, "--build", self.root / "build"]
        command = [sys.executable, SCRIPT, kind, *places, "--cache", self.root.parent / "cache"]
        return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def clone(tmp_path):
    return Clone(tmp_path / "first clone")


@pytest.mark.parametrize("kind", ["tidy", "macos"])
def test_a_pass_holds_for_another_clone(clone, tmp_path, kind):
    assert "0 of 1 files failed; 0 had passed" in clone.check(kind).stdout
    shutil.rmtree(clone.root)
    assert "0 of 1 files failed; 1 had passed" in Clone(tmp_path / "second").check(kind).stdout


@pytest.mark.parametrize("kind", ["tidy", "macos"])
def test_a_header_that_breaks_fails_every_time(clone, kind):
    assert clone.check(kind).returncode == 0
    clone.write("daemon/a.h", "#error broken\n")
    assert [clone.check(kind).returncode for _ in range(2)] == [1, 1]


def test_removing_only_a_comment_is_noticed(clone):
    clone.write("daemon/a.h", HEADER.format("0 /* NOLINT */"))
    assert clone.check("tidy").returncode == 0
    clone.write("daemon/a.h", HEADER.format("0"))
    assert "use nullptr" in clone.check("tidy").stdout


@pytest.mark.parametrize("faulty", ["b", "c"])
def test_a_finding_in_any_of_the_joined_files_is_reported(clone, faulty):
    for name in "bc":
        clone.write(f"daemon/{name}.cc", f"int* {name} = {0 if name == faulty else 'nullptr'};\n")
    clone.configure()
    done = clone.check("tidy")
    assert done.returncode == 1
    assert f"{faulty}.cc:1:10: error: use nullptr" in done.stdout


def test_files_that_share_a_private_name_pass_apart(clone):
    for name in "bc":
        clone.write(f"daemon/{name}.cc", "namespace { struct Helper {}; }\n")
    clone.configure()
    assert "0 of 3 files failed; 0 had passed" in clone.check("tidy").stdout
    assert "0 of 3 files failed; 3 had passed" in clone.check("tidy").stdout


def test_new_settings_are_noticed(clone):
    assert clone.check("tidy").returncode == 0
    clone.write(".clang-tidy", SETTINGS.format("modernize-use-using"))
    assert "instead of 'typedef'" in clone.check("tidy").stdout


def test_new_flags_are_noticed(clone):
    assert clone.check("tidy").returncode == 0
    clone.configure("-Dnullptr=1.5")
    assert clone.check("tidy").returncode == 1


@pytest.mark.parametrize("kind", ["tidy", "macos"])
def test_a_c_file_is_checked_as_c(clone, kind):
    (clone.root / "daemon/a.cc").unlink()
    clone.write("daemon/b.c", "int class;\n")
    clone.configure()
    assert "0 of 1 files failed" in clone.check(kind).stdout
    clone.write("daemon/b.c", "class Wrong {};\n")
    assert "failed daemon/b.c" in clone.check(kind).stdout


def test_the_macos_compile_takes_macos_files_and_refuses_linux_headers(clone):
    clone.write("daemon/watch_linux.cc", "#include <sys/epoll.h>\n")
    clone.write("daemon/watch_macos.cc", "#include <arm_neon.h>\n#include <sys/event.h>\n")
    assert "0 of 2 files failed" in clone.check("macos").stdout
    clone.write("daemon/watch_macos.cc", "#include <sys/epoll.h>\n")
    assert "failed daemon/watch_macos.cc" in clone.check("macos").stdout


def test_the_macos_compile_holds_objective_c_to_the_declared_selectors(clone):
    shutil.copytree(SCRIPT.parent / "apple", clone.root / "tools/lint/apple")
    clone.configure("-Werror")
    source = "#import <CoreML/CoreML.h>\nid Ask(MLModel* model) {{ return [model {}]; }}\n"
    clone.write("daemon/seam.mm", source.format("modelDescription"))
    assert "0 of 2 files failed" in clone.check("macos").stdout
    for selector, complaint in [("makeState", "no visible"), ("newState", "macOS 15.0 or newer")]:
        clone.write("daemon/seam.mm", source.format(selector))
        assert complaint in clone.check("macos").stdout
