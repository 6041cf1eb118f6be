"""tools/lint/layers.py catches each kind of fault, and allows what the design allows."""

import subprocess
import sys
from pathlib import Path

import pytest

LAYERS = Path(__file__).resolve().parents[2] / "tools/lint/layers.py"


def check(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return subprocess.run([sys.executable, LAYERS, root], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("source", "line", "fault"),
    [
        ("daemon/base/a.cc", '#include "daemon/platform/host.h"', "folders below"),
        ("daemon/engine/a.h", '#include "daemon/hub/hub.h"', "folders below"),
        ("daemon/worker/a.cc", '#include "daemon/engine/engine.h"', "folders below"),
        ("daemon/backend/cpu/a.cc", "  #  include <daemon/chat/turn.h>", "folders below"),
        ("daemon/rpc/a.cc", '#include "daemon/wiring.h"', "folders below"),
        ("daemon/base/a.cc", '#include "../rpc/server.h"', "rooted at the repository"),
        ("client/cpp/a.cc", '#include "daemon/base/status.h"', "client/ may not"),
        ("client/cpp/a.cc", '#include "tools/anelmctl/json.h"', "client/ may not"),
        ("tools/anelmctl/a.cc", '#include "daemon/base/units.h"', "tools/ may not"),
        ("daemon/main.cc", '#include "tests/support/files.h"', "daemon/ may not"),
        ("daemon/chat/a.cc", "#include <anelm/anelm.h>", "the SDK"),
        ("daemon/chat/a.cc", "#include <grpcpp/server.h>", "gRPC and Protobuf"),
        ("daemon/main.cc", '#include "anelm/v1/chat.pb.h"', "gRPC and Protobuf"),
        ("tools/anelmctl/a.cc", "#include <google/protobuf/any.h>", "gRPC and Protobuf"),
        ("client/cpp/include/anelm/a.h", "#include <grpc/grpc.h>", "gRPC and Protobuf"),
        ("daemon/engine/a.cc", '#include "daemon/text/utf8.h"', "nothing of text"),
        ("daemon/engine/a.cc", '#include "daemon/backend/cpu/decoder.h"', "concrete backend"),
        ("daemon/engine/a.cc", '#include "daemon/worker/remote.h"', "concrete backend"),
        ("daemon/main.cc", '#include "daemon/backend/ane/device.h"', "concrete backend"),
        ("daemon/backend/a.cc", '#include "cpu/decoder.h"', "concrete backend"),
        ("daemon/rpc/a.cc", "#ifdef __APPLE__", "OS conditionals"),
        ("daemon/hub/a.cc", "#elif defined(X) || \\\n  defined(__linux__)", "OS conditionals"),
        ("client/cpp/socket.cc", "#ifndef __linux__", "OS conditionals"),
        ("tools/anelmctl/a.cc", "#if TARGET_OS_OSX", "OS conditionals"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, source, line, fault):
    files = {source: f"// A file.\r\n{line}\r\n", "daemon/backend/cpu/decoder.h": ""}
    done = check(tmp_path, files)
    assert done.returncode == 1
    report, _summary = done.stdout.splitlines()
    assert report.startswith(f"{source}:2: ")
    assert fault in report


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("daemon/main.cc", '#include "daemon/rpc/server.h"'),
        ("daemon/chat/a.cc", '#include "daemon/text/utf8.h"'),
        ("daemon/engine/a.cc", '#include "daemon/backend/backend.h"'),
        ("daemon/loader/a.cc", '#include "daemon/backend/cpu/cpu_backend.h"'),
        ("daemon/worker/a.cc", '#include "daemon/backend/ane/device.h"'),
        ("daemon/backend/cpu/a.cc", '#include "daemon/backend/cpu/kernels/kernels.h"'),
        ("daemon/rpc/a.cc", '#include "anelm/v1/chat.pb.h"'),
        ("client/cpp/a.cc", "#include <grpcpp/channel.h>"),
        ("tools/anelmctl/a.cc", "#include <anelm/anelm.h>"),
        ("tests/engine/a.cc", '#include "daemon/backend/cpu/cpu_backend.h"'),
        ("daemon/platform/a.cc", "#ifdef __APPLE__"),
        ("client/cpp/platform.cc", "#ifdef __APPLE__"),
        ("daemon/backend/cpu/a.cc", "#if defined(__aarch64__)  // with or without __APPLE__"),
        ("daemon/base/a.cc", '// #include "daemon/rpc/server.h"'),
    ],
)
def test_what_the_design_allows_passes(tmp_path, source, line):
    done = check(tmp_path, {source: line})
    assert done.returncode == 0, done.stdout


def test_a_new_daemon_folder_needs_a_place_in_the_order(tmp_path):
    done = check(tmp_path, {"daemon/misc/a.cc": ""})
    assert done.returncode == 1
    assert "give daemon/misc/ a place" in done.stdout


def test_a_folder_without_sources_does_not_pass(tmp_path):
    assert check(tmp_path, {}).returncode == 2
