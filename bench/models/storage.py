"""Measures `fewbits convert` on large models, beside `cp` and the Python converters.

Usage: python bench/models/storage.py --fewbits PATH [PART ...]

Needs 20 GB of free disk, and 8 GB of memory for the page cache and the Python converters.
"""

import argparse
import importlib.util
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import onnx
from benchmark_models import model_path
from command_line import parse_with_names
from measuring import Cost, measure, print_table
from onnx import TensorProto, helper

Rows = Iterator[list[str]]
Command = Sequence[str | Path]

# Their shape inference cannot take a model over 2 GiB. onnxslim is left out, since it takes 16 GB
# of memory and then fails.
FLOAT16 = """
import sys, onnx
from {}.float16 import convert_float_to_float16 as convert
model = convert(onnx.load(sys.argv[1]), keep_io_types=True, disable_shape_infer=True)
onnx.save(model, sys.argv[2], save_as_external_data=True)
"""
LOAD_AND_RUN = """
import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_quant_qdq", sys.argv[2])
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, {"h0": numpy.ones((1, 2048), "float32")})
"""
PYTHON_CONVERTERS = {
    "onnxconverter_common": FLOAT16.format("onnxconverter_common"),
    "onnxruntime.transformers": FLOAT16.format("onnxruntime.transformers"),
}


class Bench:
    """Runs commands that write into an empty folder."""

    def __init__(self, fewbits: Path, scratch: Path, models: Path) -> None:
        self.fewbits, self.scratch, self.models = fewbits, scratch, models
        self.output = scratch / "output/model.onnx"

    def run(self, command: Command) -> Cost:
        shutil.rmtree(self.output.parent, ignore_errors=True)
        self.output.parent.mkdir()
        return measure(command)

    def best(self, commands: dict[str, Command], rounds: int) -> dict[str, Cost]:
        """Each command's fastest run. They take turns, so that all meet the same disturbances."""
        runs = [{name: self.run(line) for name, line in commands.items()} for _ in range(rounds)]
        if failed := {name for run in runs for name in run if run[name].status != 0}:
            sys.exit(f"failed: {[list(map(str, commands[name])) for name in failed]}")
        return {name: min(run[name] for run in runs) for name in commands}

    def fastest(self, command: Command, rounds: int) -> Cost:
        return self.best({"only": command}, rounds)["only"]

    def convert(self, model: Path, to: str, *flags: str) -> Command:
        return [self.fewbits, "convert", model, self.output, "--to", to, *flags]


def chain(path: Path, shapes: list[list[int]], nodes_each: int = 1, one_file: bool = True) -> Path:
    """A chain of nodes over weights that are all zero, in sparse files."""
    first = helper.make_tensor_value_info("h0", TensorProto.FLOAT, [1, "n"])
    graph = helper.make_graph([], "chain", [first], [])
    sizes: dict[str, int] = {}
    for number, (rows, columns) in enumerate(shapes):
        location = path.name + (".data" if one_file else f".{number}")
        weight = graph.initializer.add(name=f"w{number}", dims=[rows, columns])
        weight.data_type, weight.data_location = TensorProto.FLOAT, TensorProto.EXTERNAL
        weight.external_data.add(key="location", value=location)
        weight.external_data.add(key="offset", value=str(sizes.get(location, 0)))
        sizes[location] = sizes.get(location, 0) + 4 * rows * columns
        for step in range(nodes_each):
            count = len(graph.node)
            node = graph.node.add(op_type="Relu" if step else "MatMul", name=f"n{count}")
            node.input.extend([f"h{count}", *([] if step else [weight.name])])
            node.output.append(f"h{count + 1}")
    last = helper.make_tensor_value_info(f"h{len(graph.node)}", TensorProto.FLOAT, [1, "m"])
    graph.output.append(last)
    for location, size in sizes.items():
        with path.with_name(location).open("wb") as data:
            data.truncate(size)
    opsets = [helper.make_opsetid("", 16)]
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), path)
    return path


def speed(bench: Bench) -> Rows:
    """The 2.7 GB model, from the page cache to the page cache."""
    model = model_path("big", bench.models)
    costs = bench.best(
        {
            "cp": ["cp", model.with_name("big.onnx.data"), bench.output],
            "fewbits, float16": bench.convert(model, "fp16"),
            "fewbits, scaled float8": bench.convert(model, "fp8"),
            "fewbits, int4": bench.convert(model, "int4"),
            "fewbits, float16, one thread": bench.convert(model, "fp16", "--threads=1"),
            "fewbits, scaled float8, one thread": bench.convert(model, "fp8", "--threads=1"),
        },
        rounds=5,
    )
    for module, script in PYTHON_CONVERTERS.items():
        if importlib.util.find_spec(module.split(".")[0]) is not None:
            costs[module] = bench.run([sys.executable, "-c", script, model, bench.output])
    for name, cost in costs.items():
        ratio = f"{cost.seconds / costs['cp'].seconds:.2f}" if cost.status == 0 else "fails"
        yield [name, f"{cost.seconds:.2f}", f"{cost.mebibytes:.0f}", ratio]


def memory(bench: Bench) -> Rows:
    """Other layouts and larger models."""
    spread = chain(bench.scratch / "spread.onnx", [[4096, 4096]] * 28)
    single = bench.scratch / "single.onnx"
    bench.fastest([bench.fewbits, "edit", spread, single, "--external-data=none"], rounds=1)
    models = {
        "1.9 GB in one file": single,
        "one tensor of 4.6 GB": chain(bench.scratch / "tensor.onnx", [[32768, 35000]]),
        "27 GB": chain(bench.scratch / "tenfold.onnx", [[4096, 4096]] * 400),
    }
    for name, model in models.items():
        commands = {to: bench.convert(model, to) for to in ("fp16", "fp8", "int4")}
        costs = bench.best(commands, rounds=1)
        yield [name, *(f"{cost.seconds:.1f} / {cost.mebibytes:.0f}" for cost in costs.values())]


def graphs(bench: Bench) -> Rows:
    """Large graphs with a file for each tensor, in and out, and 64 file descriptors."""
    for tensors in (2500, 5000, 10_000, 20_000):
        nodes = 10 * tensors
        model = chain(bench.scratch / "graph.onnx", [[32, 32]] * tensors, 10, one_file=False)
        command = bench.convert(model, "fp8", "--external-data=per-tensor")
        cost = bench.fastest(command, rounds=3)
        each = cost.seconds / nodes * 1e6
        cut = ["--add-output=h1", f"--remove-output=h{nodes}", "--prune"]
        pruning = bench.fastest([bench.fewbits, "edit", model, bench.output, *cut], rounds=3)
        yield [
            f"{nodes:,}",
            f"{tensors:,}",
            f"{cost.seconds:.2f}",
            f"{cost.mebibytes:.0f}",
            f"{each:.1f}",
            f"{pruning.seconds:.2f}",
        ]


def loading(bench: Bench) -> Rows:
    """Loading and running 134 MB of weights in ONNX Runtime."""
    original = chain(bench.scratch / "loading.onnx", [[2048, 2048]] * 8)
    forms = ["fp32", "fp16", "fp8", "fp8 --scale=block:32", "fp8 --form=dequantize"]
    peaks = []
    for form, folds in [*((form, "0") for form in forms), (forms[-1], "1")]:
        bench.run(bench.convert(original, *form.split(), "--external-data=none"))
        cost = measure([sys.executable, "-c", LOAD_AND_RUN, bench.output, folds])
        if cost.status != 0:
            sys.exit(f"{form} does not run")
        peaks.append(cost.mebibytes)
        name = form + (", with session.disable_quant_qdq" if folds == "1" else "")
        yield [name, f"{peaks[-1]:.0f}", f"{peaks[-1] / peaks[0]:.2f}"]


def planning(bench: Bench) -> Rows:
    """Converting with --compute, a --keep for every other node."""
    for count in (4_000, 8_000, 16_000, 32_000):
        model = chain(bench.scratch / f"planning{count}.onnx", [[16, 16]] * (count // 2), 2)
        flags = [f"--keep=n{number}" for number in range(0, count, 2)]
        cost = bench.fastest(bench.convert(model, "fp16", "--compute", *flags), rounds=1)
        yield [f"{count:,}", f"{cost.seconds:.2f}", f"{cost.seconds / count * 1e6:.0f}"]


def refusals(bench: Bench) -> Rows:
    """Files that are past a limit."""
    sys.path.append(str(Path(__file__).parents[2] / "tests/onnx"))
    for name, write in importlib.import_module("hostile_models").MAKERS.items():
        write(model := bench.scratch / "hostile.onnx")
        cost = min(bench.run(bench.convert(model, "fp8")) for _ in range(3))
        yield [name, str(cost.status), f"{cost.seconds:.2f}", f"{cost.mebibytes:.0f}"]


PARTS: dict[Callable[[Bench], Rows], list[str]] = {
    speed: ["Program", "Seconds", "Peak MiB", "Times `cp`"],
    memory: ["Model", "float16, s / MiB", "Scaled float8, s / MiB", "int4, s / MiB"],
    graphs: ["Nodes", "Tensors", "Seconds", "Peak MiB", "Microseconds a node", "Pruning all, s"],
    loading: ["Model", "Peak MiB", "Times float32"],
    planning: ["Nodes", "Seconds", "Microseconds a node"],
    refusals: ["File", "Exit status", "Seconds", "Peak MiB"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure storage conversion at scale.")
    parser.add_argument("--fewbits", type=Path, required=True, metavar="PATH")
    arguments = parse_with_names(parser, [part.__name__ for part in PARTS], "part")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for part, headers in PARTS.items():
        if part.__name__ in arguments.names:
            with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
                bench = Bench(arguments.fewbits.resolve(), Path(scratch), arguments.folder)
                print_table(str(part.__doc__).rstrip("."), headers, part(bench))


if __name__ == "__main__":
    main()
