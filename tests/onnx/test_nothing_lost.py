"""Whatever stops a conversion, the path holds the old model or the new one, whole."""

import os
import pty
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import FEWBITS, fewbits
from onnx import numpy_helper
from programs import need
from support import externalize, files_in, normal, passthrough, save

VALUES = normal(1024, 1024)
COMMAND = ["convert", "m.onnx", "m.onnx", "--to=fp16"]


def write_model(external):
    model = passthrough(w=VALUES)
    if external:
        Path("m.onnx.data").write_bytes(externalize(model.graph.initializer[0], "m.onnx.data"))
    save(model, "m.onnx")


def state_of_model():
    (tensor,) = onnx.load("m.onnx").graph.initializer
    values = numpy_helper.to_array(tensor)
    np.testing.assert_array_equal(values, VALUES.astype(values.dtype))
    return "old" if values.dtype == np.float32 else "new"


def under_strace(*options):
    """The start of a command line that runs fewbits."""
    return [need("strace"), "-o", os.devnull, *options, FEWBITS]


def with_fault(call, number, fault):
    """Converts in place, with a fault at the given use of a system call."""
    injection = f"inject={call}:{fault}:when={number}"
    command = under_strace("-f", "-e", f"trace={call}", "-e", injection)
    return subprocess.run([*command, *COMMAND, "--threads=1"], capture_output=True, text=True)


def at_every_use(call, fault, external):
    """Runs with the fault at the first use of a call, then the second, until there is no other."""
    for number in range(1, 100):
        for name in os.listdir():
            os.remove(name)
        write_model(external)
        done = with_fault(call, number, fault)
        if done.returncode == 0:
            assert number > 1, f"the program never uses {call}"
            assert state_of_model() == "new"
            return
        yield done
    pytest.fail("the conversion never finished")


RENAME = "rename,renameat,renameat2"


@pytest.mark.parametrize("external", [False, True])
def test_a_kill_at_any_change_to_the_disk_leaves_a_whole_model(external):
    calls = ["ftruncate", "pwrite64", "fsync", RENAME] + ["unlink,unlinkat"] * external
    states = [
        state_of_model() for call in calls for _ in at_every_use(call, "signal=KILL", external)
    ]
    assert set(states) == ({"old", "new"} if external else {"old"})


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("call", ["ftruncate", "pwrite64", "fsync", RENAME])
def test_a_full_disk_leaves_the_old_model_and_nothing_else(call, external):
    for done in at_every_use(call, "error=ENOSPC", external):
        assert done.returncode == 1
        assert "No space left" in done.stderr
        assert state_of_model() == "old"
        assert files_in() == ["m.onnx", "m.onnx.data"][: 1 + external]


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("name", ["INT", "TERM"])
def test_an_interrupt_at_any_write_leaves_the_old_model_and_nothing_else(name, external):
    for done in at_every_use("pwrite64", f"signal={name}", external):
        assert done.returncode == -signal.Signals[f"SIG{name}"]
        assert state_of_model() == "old"
        assert files_in() == ["m.onnx", "m.onnx.data"][: 1 + external]


@pytest.mark.parametrize("external", [False, True])
def test_a_file_size_limit_is_an_error_like_a_full_disk(external):
    write_model(external)
    before = files_in()
    limit = (2**20, 2**20)
    done = fewbits(
        *COMMAND, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert "Make room" in done.stderr
    assert (state_of_model(), files_in()) == ("old", before)


def start_on_a_huge_model(**options):
    """Starts on a sparse file that would take minutes, and waits until the work is under way."""
    model = passthrough(w=VALUES)
    weight, output = model.graph.initializer[0], model.graph.output[0]
    externalize(weight, "m.onnx.data")
    weight.dims[0] = output.type.tensor_type.shape.dim[0].dim_value = 2**26
    save(model, "m.onnx")
    with open("m.onnx.data", "wb") as data:
        data.truncate(2**38)
    return subprocess.Popen([FEWBITS, *COMMAND], **options)


def read_until(terminal, words):
    shown = ""
    while words not in shown:
        shown += os.read(terminal, 4096).decode()
    return shown


def test_long_work_shows_progress_on_a_terminal_and_stops_at_ctrl_c():
    terminal, other_end = pty.openpty()
    with start_on_a_huge_model(stderr=other_end) as process:
        os.close(other_end)
        shown = read_until(terminal, "s left")
        process.send_signal(signal.SIGINT)
    os.close(terminal)
    assert "B/s" in shown
    assert process.returncode == -signal.SIGINT
    assert files_in() == ["m.onnx", "m.onnx.data"]


def test_an_input_that_shrinks_while_it_is_read():
    terminal, other_end = pty.openpty()
    with start_on_a_huge_model(stderr=other_end) as process:
        os.close(other_end)
        read_until(terminal, "s left")
        before = Path("m.onnx").read_bytes()
        os.truncate("m.onnx.data", 4096)
        read_until(terminal, "m.onnx.data: the file shrank")
    os.close(terminal)
    assert process.returncode == 1
    assert (Path("m.onnx").read_bytes(), files_in()) == (before, ["m.onnx", "m.onnx.data"])


@pytest.mark.parametrize("external", [False, True])
def test_an_input_that_shrinks_while_the_output_is_written(external):
    write_model(external)
    victim = "m.onnx.data" if external else "m.onnx"
    pause = "inject=ftruncate:delay_exit=1000000:when=1"
    command = [*under_strace("-e", pause), "convert", "m.onnx", "new.onnx", "--to=fp16"]
    before = files_in()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while files_in() == before and process.poll() is None:
            time.sleep(0.005)
        os.truncate(victim, 2**21)
        assert "shrank" in process.stderr.read()
    assert (process.returncode, files_in()) == (1, before)
