"""Stops or kills the command at a chosen system call."""

import contextlib
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from command import FEWBITS
from programs import need


def with_signal(name, call, number, log, words, only=None):
    """A command line whose process is fewbits itself, with strace beside it."""
    injection = f"inject={call}:signal={name}:when={number}"
    strace = [need("strace"), "-D", "-o", log, "-e", call, "-e", injection]
    strace += ["-P", only] if only else []
    return [*strace, FEWBITS, *map(str, words), "--threads=1"]


@contextlib.contextmanager
def paused(*words, after="ftruncate", only=None):
    """Holds a command after its first use of a call, on any file or `only` one, and then lets it
    end."""
    with tempfile.NamedTemporaryFile() as log:
        command = with_signal("STOP", after, 1, log.name, words, only)
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        try:
            while "stopped by SIGSTOP" not in Path(log.name).read_text():
                assert process.poll() is None, f"the command never used {after}"
                time.sleep(0.002)
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
            process.stderr = process.communicate()[1].decode()


def was_killed(*words, at, number=1):
    """Kills a command at a use of a call, unless it ends first."""
    command = with_signal("KILL", at, number, "/dev/null", words)
    status = subprocess.run(command, stdout=subprocess.DEVNULL).returncode
    assert status in (0, -signal.SIGKILL)
    return status != 0
