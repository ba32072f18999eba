"""The examples in the manual run, print what their comments say, and pass mypy."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples(page, digits, feeds):
    program = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S))
    Path("examples.py").write_text(program)
    shutil.copy(digits, "model.onnx")
    np.savez("sample.npz", **feeds)
    printed = subprocess.check_output([sys.executable, "examples.py"], text=True)
    promised = re.findall(r"print\(.*\) +# (.*)", program)
    assert promised
    assert printed.splitlines() == promised

    Path("examples.py").write_text(
        f"{program}\nfewbits.convert('a', 'b', keep_ops='Add')  # type: ignore[call-arg]"
    )
    mypy = [sys.executable, "-m", "mypy", "--strict", f"--cache-dir={Path.cwd().parent}/mypy"]
    checked = subprocess.run([*mypy, "examples.py"], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
