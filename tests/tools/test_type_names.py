"""Two types of one name share their inline functions at link time, and no compiler warns of it."""

import re
from collections import defaultdict
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
OPENING = re.compile(r"namespace ?([\w:]*) ?\{$")
DEFINITION = re.compile(
    r"(?:struct|class|enum class|union) (?:\S+[\])] |ANELM_\w+ )?([\w:]+)[^;]*\{"
)


def shared_types(source):
    """The full names of the types at a namespace's top level that other files could also define."""
    namespaces = []
    for line in source.splitlines():
        if opening := OPENING.match(line):
            namespaces.append(opening[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif (definition := DEFINITION.match(line)) and all(namespaces):
            yield "::".join([*namespaces, definition[1]])


def test_only_definitions_outside_unnamed_namespaces_count():
    source = """namespace a::b {
struct Declared;
namespace {
class Hidden {};
}  // namespace
struct alignas(64) Shown : Base {
  struct Inner {};
};
}  // namespace a::b"""
    assert list(shared_types(source)) == ["a::b::Shown"]


def test_no_two_files_of_the_daemon_define_one_type():
    files = defaultdict(set)
    for pattern in ("daemon/**/*.h", "daemon/**/*.cc"):
        for path in REPOSITORY.glob(pattern):
            for name in shared_types(path.read_text(encoding="utf-8")):
                files[name].add(path)
    assert "anelmd::Origin" in files
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
