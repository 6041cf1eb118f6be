"""What `cmake --install` and CPack make of the build, used from outside the checkout."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys

import pages
import pytest
from harness import ANELMCTL, BUILD, MODELS, REPOSITORY, Daemon, arguments_of
from real_model import MODEL, USERS_HUB, pull_or_skip

pytestmark = pytest.mark.unsanitized

PROGRAMS = ("anelmd", "anelmctl", "anelm-gateway", "anelm-bench")
VERSION = re.search(r"project\(anelm VERSION (\S+)", (REPOSITORY / "CMakeLists.txt").read_text())[1]
on_debian = pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs Debian's tools")
every_way = pytest.mark.parametrize(
    "way", ["installed", "tarball", pytest.param("deb", marks=on_debian)]
)


def run(*command, **options):
    words = arguments_of(command)
    done = subprocess.run(words, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def printed(page, language):
    return pages.blocks(f"docs/{page}", language)[0]


def pack(generator, folder, pattern):
    """Packs what is built, as tools/package does but for the slow compression."""
    if not (shutil.which("dpkg-query") or shutil.which("brew")):
        pytest.skip("packing needs Debian's or Homebrew's libraries")
    lightly = ("-D", "CPACK_DEBIAN_COMPRESSION_TYPE=zstd")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", folder, *lightly)
    [package] = folder.glob(pattern)
    return package


@pytest.fixture(scope="module")
def installed(short_folder):
    """A prefix that has been moved since."""
    run("cmake", "--install", BUILD, "--prefix", short_folder / "first")
    return (short_folder / "first").rename(short_folder / "moved here")


@pytest.fixture(scope="module")
def tarball(short_folder):
    package = pack("TZST", short_folder / "tar", "*.tar.zst")
    run("cmake", "-E", "tar", "xf", package, cwd=package.parent)
    prefix = package.with_name(package.name.removesuffix(".tar.zst")).rename(short_folder / "any")
    shutil.rmtree(package.parent)
    return prefix


@pytest.fixture(scope="module")
def deb_file(short_folder):
    return pack("DEB", short_folder / "deb", "anelm_*.deb")


@pytest.fixture(scope="module")
def deb(deb_file):
    run("dpkg-deb", "--extract", deb_file, deb_file.parent / "root")
    return deb_file.parent / "root/usr"


@pytest.fixture
def prefix(request, way):
    return request.getfixturevalue(way)


@contextlib.contextmanager
def daemon_of(prefix, *flags, env):
    daemon = Daemon(prefix.parent, *flags, env=env, program=prefix / "bin/anelmd")
    with contextlib.closing(daemon):
        yield daemon.start()


@every_way
def test_everything_has_the_projects_version(prefix):
    for program in PROGRAMS:
        assert run(prefix / "bin" / program, "--version").split() == [program, VERSION]
    [file] = prefix.glob("lib*/**/anelm.pc")
    env = os.environ | {"PKG_CONFIG_PATH": str(file.parent)}
    assert run("pkg-config", "--modversion", "anelm", env=env).strip() == VERSION


@every_way
def test_the_completions_are_those_that_anelmctl_prints(prefix):
    [zsh] = prefix.glob("share/zsh/*/_anelmctl")
    assert zsh.read_text() == run(ANELMCTL, "completion", "zsh")
    bash = prefix / "share/bash-completion/completions/anelmctl"
    assert bash.read_text() == run(ANELMCTL, "completion", "bash")


@every_way
def test_the_programs_find_the_worker_and_each_other(prefix, tmp_path):
    env = {"ANELM_E5RT_LIBRARY": BUILD / "lib/libe5rt_sim.so", "HOME": prefix.parent}
    with daemon_of(prefix, "--backend", "ane", env=env) as daemon:
        ctl = prefix / "bin/anelmctl"
        flags = ("--raw", "--max-tokens", 3, "--no-fallback", "--json")
        reply = json.loads(run(ctl, "run", MODELS / "qwen3", "Hi", *flags, env=daemon.env))
        assert reply["backend"] == "ane"
        definition = run(ctl, "service", "install", "--print", env=daemon.env)
        assert str(prefix / "bin/anelmd") in definition


@pytest.mark.skipif(sys.platform != "linux", reason="asks Linux's loader")
def test_the_tarball_takes_only_the_c_and_cxx_runtimes_from_the_system(tarball):
    files = [*tarball.glob("bin/*"), *tarball.glob("libexec/*"), *tarball.glob("lib*/libanelm*")]
    assert len(files) > len(PROGRAMS) + 2
    for file in files:
        listing = run("ldd", file)
        assert "not found" not in listing
        loaded = re.findall(r"(\S+)\.so\S* => (.*) \(", listing)
        outside = {name for name, path in loaded if not path.startswith(str(tarball))}
        assert outside <= {"libc", "libm", "libresolv", "libstdc++", "libgcc_s"}, file


def test_the_tarball_has_the_licences_of_what_it_holds(tarball):
    folder = tarball / "share/doc/anelm/third-party"
    for pattern in ("grpc", "protobuf", "cli11", "tokenizers-*", "llguidance-*"):
        assert list(folder.glob(f"{pattern}/*")), pattern


@on_debian
def test_the_deb_depends_on_the_libraries_that_it_loads(deb_file):
    assert run("dpkg-deb", "--field", deb_file, "Version").strip() == VERSION
    depends = run("dpkg-deb", "--field", deb_file, "Depends")
    for name in ("libgrpc++", "libprotobuf", "libcurl", "libsqlite3", "ca-certificates"):
        assert name in depends
    assert "anelm" not in depends


@pytest.fixture(scope="module")
def cmake_programs(installed, tmp_path_factory):
    """The C++ page's project, with the C page's program added."""
    folder = tmp_path_factory.mktemp("cmake")
    (folder / "main.cc").write_text(printed("cpp-sdk.md", "cpp"))
    (folder / "main.c").write_text(printed("c-sdk.md", "c"))
    (folder / "CMakeLists.txt").write_text(
        printed("cpp-sdk.md", "cmake")
        + "enable_language(C)\n"
        + "add_executable(hello_c main.c)\n"
        + "target_link_libraries(hello_c PRIVATE anelm::c)\n"
    )
    run("cmake", "-S", folder, "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={installed}")
    run("cmake", "--build", folder)
    return [folder / "hello", folder / "hello_c"]


@pytest.fixture(scope="module")
def pkg_config_program(tarball, tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    (folder / "main.c").write_text(printed("c-sdk.md", "c"))
    [file] = tarball.glob("lib*/**/anelm.pc")
    compile_it = printed("c-sdk.md", "sh").splitlines()[0]
    run("sh", "-c", compile_it, cwd=folder, env=os.environ | {"PKG_CONFIG_PATH": str(file.parent)})
    return folder / "hello"


@pytest.fixture
def documented_programs(cmake_programs, pkg_config_program):
    return [*cmake_programs, pkg_config_program]


def test_the_documented_programs_build_against_an_install(
    documented_programs, scripted_daemon, tmp_path
):
    folder = pages.stand_ins(tmp_path, {"Say hello.": "Hello!"})
    for program in documented_programs:
        assert pages.output_of([program], scripted_daemon, folder) == "Hello!"


def assert_a_real_model_answers(prefix, daemon):
    pull_or_skip(daemon)
    question = ("What is the capital of France?", "--temperature", 0, "--max-tokens", 12)
    assert "Paris" in run(prefix / "bin/anelmctl", "run", MODEL, *question, env=daemon.env)


def test_the_tarball_streams_a_real_reply_to_the_documented_programs(tarball, documented_programs):
    with daemon_of(tarball, env=USERS_HUB) as daemon:
        assert_a_real_model_answers(tarball, daemon)
        for program in documented_programs:
            assert run(program, env=daemon.env).strip()


@on_debian
def test_the_deb_streams_a_real_reply(deb):
    with daemon_of(deb, env=USERS_HUB) as daemon:
        assert_a_real_model_answers(deb, daemon)


def test_the_cpp_headers_include_only_each_other_and_the_standard_library(installed):
    text = "".join(header.read_text() for header in installed.glob("include/anelm/*"))
    included = set(re.findall(r'#include [<"](.*)[>"]', text))
    assert "string" in included
    for name in included:
        assert re.fullmatch(r"[a-z_]+", name) or (installed / "include" / name).is_file(), name


def test_the_formula_builds_this_commit():
    if not (REPOSITORY / ".git").exists():
        pytest.skip("a formula needs a clone")
    formula = run(REPOSITORY / "tools/package", "formula", "https://example.com/a b.git")
    commit = run("git", "-C", REPOSITORY, "rev-parse", "HEAD").strip()
    assert f'url "https://example.com/a%20b.git", using: :git, revision: "{commit}"' in formula
    assert f'version "{VERSION}"' in formula
    assert '  depends_on "cmake" => :build\n' in formula
    assert '  depends_on "grpc"\n' in formula
    assert not re.search("@[A-Z]+@", formula)
