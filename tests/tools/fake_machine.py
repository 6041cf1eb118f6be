"""A copy of the scripts, on a machine whose package managers and build tools are stand-ins."""

import shutil
import signal
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
REAL = "bash cat chmod cmp cp dirname env grep mkdir mktemp rm sed sh sleep tail tee touch"

# Each runs with $HOME as the place for its state, after its call is added to $HOME/calls.
COMMON = {
    "uname": "echo Linux",
    "id": "echo 0",
    "nproc": "echo 8",
    "getconf": '[ "$1" = PAGESIZE ] && echo 4096 || echo 16777216',
    "cmake": """mkdir -p "$4" && cd "$4" && touch build.ninja CMakeCache.txt
        for word; do case $word in -D*)
          setting=${word#-D}; grep -v "^${setting%%=*}:" CMakeCache.txt >new
          echo "${setting%%=*}:STRING=${setting#*=}" >>new; cp new CMakeCache.txt
        esac; done""",
    "ninja": 'echo ninja chatter; case "$*" in *query*) [ -e "$HOME/worker" ] ;; esac',
    "ctest": "echo '100% tests passed, 0 tests failed out of 3'; echo Total time",
    "python3": 'case "$*" in "-m venv"*) mkdir -p "$4/bin"; cp "$0" "$4/bin/python" ;;'
    ' "-m pytest"*) echo "== 2 passed =="; [ ! -e "$HOME/pytest-fails" ] ;; esac',
}
RUST = {"cargo": ":", "rustc": "echo rustc 1.100.0"}
DEBIAN = {
    "dpkg-query": 'grep -qxF -- "$4" "$HOME/installed" && echo installed',
    "apt-cache": "echo '  Candidate: 1.96.0+dfsg1-1'",
    "apt-get": """echo apt chatter; printf '%s\\n' "$@" >>"$HOME/installed"
        case "$*" in *rustc-web*) cp "$HOME"/new-rust/* "$HOME/bin" ;; esac""",
}
MACOS = {
    "uname": "echo Darwin",
    "xcode-select": ":",
    "sysctl": '[ "$2" = hw.ncpu ] && echo 8 || echo 8589934592',
    "brew": """[ "$1" = --prefix ] && echo "$HOME/brew" && exit
        for name; do mkdir -p "$HOME/brew/opt/$name"; done
        case "$*" in *rust*) cp "$HOME"/new-rust/* "$HOME/bin" ;; esac""",
}
PROGRAMS = {
    "anelmd": 'echo daemon chatter; echo $$ >"$HOME/pid"; touch "$4"; exec sleep 60',
    "anelmctl": """case $3 in
        status) [ -e "$2" ] ;;
        models) [ -e "$HOME/model" ] ;;
        pull) echo ready; touch "$HOME/model" ;;
        run) for prompt; do :; done; printf '%s' "You said: $prompt"
          case $prompt in fail) exit 1 ;; hang) exec sleep 60 ;; esac ;;
        esac""",
}


def heed_signals():
    """Tests that run in the background or under nohup would pass on that these are ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class FakeMachine:
    def __init__(self, home):
        self.home = home
        self.clone = home / "my clone"
        shutil.copytree(REPOSITORY / "tools/scripts", self.clone / "tools/scripts")
        scripts = [f"tools/{name}" for name in ("quickstart", "check", "check-newest", "package")]
        for name in (*scripts, "daemon/text/bridge/Cargo.toml"):
            (self.clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, self.clone / name)
        self.provide(COMMON)
        self.provide(RUST, home / "new-rust")
        self.provide(PROGRAMS, self.clone / "build/bin")
        for name in REAL.split():
            (home / "bin" / name).symlink_to(shutil.which(name))
        (home / "installed").touch()

    def provide(self, commands, folder=None):
        folder = folder or self.home / "bin"
        folder.mkdir(parents=True, exist_ok=True)
        for name, body in commands.items():
            (folder / name).write_text(f'#!/bin/sh\necho "{name} $*" >>"$HOME/calls"\n{body}\n')
            (folder / name).chmod(0o755)

    def start(self, script, *arguments):
        (self.home / "calls").write_text("")
        return subprocess.Popen(
            [self.clone / "tools" / script, *arguments],
            env={"HOME": str(self.home), "PATH": str(self.home / "bin")},
            cwd=self.home,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=heed_signals,
        )

    def run(self, script, *arguments, status=0):
        """Returns what it wrote to standard output and to standard error."""
        process = self.start(script, *arguments)
        out, err = process.communicate(timeout=50)
        assert process.returncode == status, err
        return out, err

    def calls(self, *prefixes):
        """The last run's commands that start in one of these ways."""
        lines = (self.home / "calls").read_text().splitlines()
        return [line for line in lines if line.startswith(prefixes)]
