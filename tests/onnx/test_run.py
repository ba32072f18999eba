"""`fewbits run`, which also shows what was read from a sample and what noise a model drew."""

import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from command import codes, fewbits, report
from onnx import numpy_helper
from support import convert, files_in, normal, parse, run, save, wide_nodes
from true_rounding import run_truly

ECHO = parse("g (float[n] x) => (float[n] y) { y = Identity(x) }")
MASKED = parse("g (int64[n] ids, int64[n] mask) => (int64[n] y) { y = Mul(ids, mask) }")


def outputs(model, *flags):
    fewbits("run", save(model), *flags, "--save=out.npz")
    with np.load("out.npz") as arrays:
        return dict(arrays)


def as_lists(arrays):
    return {key: values.tolist() for key, values in arrays.items()}


def refusal(model, *flags, status=1):
    [found] = report("run", save(model), *flags, "--save=out.npz", status=status)["findings"]
    assert not Path("out.npz").exists()
    return found


@pytest.mark.parametrize("to", ["fp16", "bf16"])
def test_the_outputs_are_those_of_true_rounding(to):
    graph = "g (float[n, 64] x) => (float[n, 64] y) { h = MatMul(x, w)  y = MatMul(h, w) }"
    convert(parse(graph, w=normal(64, 64)), to, "--compute", "--convert-io")
    x = normal(3, 64, seed=1)
    np.save("x.npy", x)
    assert report("run", "out.onnx", "--inputs=x.npy", "--save=out.npz")["true_rounding"]
    np.testing.assert_array_equal(np.load("out.npz")["y"], run_truly("out.onnx", {"x": x})[0])


def test_every_kind_of_output_is_saved():
    model = parse(
        """g (float[2] x) => (double[2] "a/b", int8 i, bool[2] is, string[2] s, seq(float[2]) q,
                              float[0] none, float[2] inf) {
            "a/b" = Cast<to = 11>(x)  i = Identity(small)  is = Greater(x, one)
            s = Identity(words)  q = SequenceConstruct(x, x)  none = Identity(empty)
            inf = Log(zeros) }""",
        small=np.int8(-3),
        one=np.float32(1),
        words=np.array(["Grüße", ""], object),
        empty=np.float32([]),
        zeros=np.float32([0, 1]),
    )
    np.save("x.npy", np.float32([1, 2]))
    arrays = outputs(model, "--inputs=x.npy")
    assert as_lists(arrays) == {
        "a/b": [1, 2],
        "i": -3,
        "is": [False, True],
        "s": ["Grüße".encode(), b""],
        "q/0": [1, 2],
        "q/1": [1, 2],
        "none": [],
        "inf": [-np.inf, 0],
    }
    assert [arrays[key].dtype for key in ("a/b", "i", "is")] == [np.float64, np.int8, bool]
    assert codes(report("run", "in.onnx", "--save=out.npz")) == ["not-finite"]
    assert list(outputs(model, "--output=i*")) == ["i", "is", "inf"]


@pytest.mark.parametrize(("target", "status"), [("x.npz", 2), ("notes.txt", 1), ("no/y.npz", 1)])
def test_saving_destroys_nothing_else(target, status):
    np.savez("x.npz", x=np.float32([1]))
    Path("notes.txt").write_text("mine")
    fewbits("run", save(ECHO), "--inputs=x.npz", "--save", target, status=status)
    assert files_in() == ["in.onnx", "notes.txt", "x.npz"]
    assert (Path("notes.txt").read_text(), list(np.load("x.npz"))) == ("mine", ["x"])


# Samples


def test_samples_in_a_folder_bare_or_unnamed():
    Path("samples").mkdir()
    np.save("samples/b.npy", np.float32([2]))
    np.savez("samples/a.npz", np.float32([1]))
    np.savez("c.npz", x=np.float32([3]))
    for litter in ("._a.npz", "README"):
        Path("samples", litter).write_text("litter")
    seen = as_lists(outputs(ECHO, "--inputs", "samples", "c.npz"))
    assert list(seen.items()) == [("a/y", [1]), ("b/y", [2]), ("c/y", [3])]
    assert list(outputs(ECHO, "--inputs", "c.npz", "c.npz")) == ["0/y", "1/y"]


def test_samples_are_found_at_any_depth_and_every_other_file_is_named():
    Path("samples/hard").mkdir(parents=True)
    Path("samples/hard/loop").symlink_to("..")
    Path("samples/.DS_Store").touch()
    for name in ("a", "hard/b"):
        np.save(f"samples/{name}.npy", np.float32([1]))
    words = ["run", save(ECHO), "--inputs=samples", "--save=out.npz"]
    result = report(*words)
    assert (result["samples"], codes(result)) == (["samples/a.npy", "samples/hard/b.npy"], [])
    for name in ("c.pt", "hard/d.csv", ".e.npz"):
        Path("samples", name).touch()
        [found] = report(*words)["findings"]
        assert found["code"] == "unused-file"
        assert f"'{Path(name).name}'" in found["message"]
        Path("samples", name).unlink()


def test_a_folder_that_is_one_sample_hides_no_other():
    for folder in ("arrays", "set"):
        Path(folder).mkdir()
    for name in ("ids", "mask"):
        np.save(f"arrays/{name}.npy", [1])
    np.savez("arrays/more.npz", ids=[1], mask=[1])
    for name in ("input_0", "input_1", "input_3", "output_0"):
        Path(f"set/{name}.pb").write_bytes(
            numpy_helper.from_array(np.int64([1])).SerializeToString()
        )
    for folder, name in {"arrays": "more.npz", "set": "input_3.pb"}.items():
        [found] = report("run", save(MASKED), "--inputs", folder, "--save=out.npz")["findings"]
        assert found["message"].endswith(f"'{name}'")


def test_an_array_for_an_input_with_a_default_is_no_sample_of_its_own():
    model = parse("g (float[1] x, float[1] b) => (float[1] y) { y = Add(x, b) }", b=np.float32([0]))
    Path("one").mkdir()
    np.save("one/x.npy", np.float32([1]))
    np.save("one/b.npy", np.float32([2]))
    assert as_lists(outputs(model, "--inputs=one")) == {"y": [3]}


@pytest.mark.parametrize(
    "header",
    [
        "{'shape': (2, 3), 'descr': '<f4', 'fortran_order': True}",
        "{'fortran_order':True ,'descr':'>f4','shape':( 2,3, )}",
        '{"descr": "<f4", "fortran_order": False, "shape": (2, 3)}',
    ],
)
def test_a_header_from_another_writer_is_read_as_numpy_reads_it(header):
    values = np.arange(6).astype(">f4" if ">" in header else "<f4").tobytes()
    Path("x.npy").write_bytes(b"\x93NUMPY\1\0\x76\0" + f"{header:117}\n".encode() + values)
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Identity(x) }")
    np.testing.assert_array_equal(outputs(model, "--inputs=x.npy")["y"], np.load("x.npy"))


def test_one_float8_type_is_not_taken_for_another():
    def widen(kind):
        return parse(f"g ({kind}[3] x) => (float[3] y) {{ y = Cast<to = 1>(x) }}", opset=19, ir=9)

    for name in ("e4m3fn", "e5m2"):
        np.save(name, np.array([1, 3, -5], getattr(ml_dtypes, f"float8_{name}")))
    assert refusal(widen("float8e5m2"), "--inputs=e4m3fn.npy")["code"] == "input-file"
    for kind in ("float8e4m3fn", "float8e5m2", "float"):
        assert as_lists(outputs(widen(kind), "--inputs=e5m2.npy")) == {"y": [1, 3, -5]}


@pytest.mark.parametrize(
    "words",
    [
        "A B --inputs 1.npy 2.npy [3].npy",
        "--inputs 1.npy 2.npy [3].npy A B --atol 1",
        "--inputs 1.npy A --inputs 2.npy --inputs [3].npy B",
        "A --inputs=1.npy 2.npy --atol 1 B --inputs [3].npy",
    ],
)
def test_paths_after_inputs_never_swallow_a_model(words):
    for name in ("1", "2", "[3]"):
        np.save(name, np.float32([1]))
    save(ECHO, "A")
    save(ECHO, "B")
    result = report("compare", *words.split())
    assert (result["first"], result["second"]) == ("A", "B")
    assert result["samples"] == ["1.npy", "2.npy", "[3].npy"]


def test_a_stray_word_is_no_sample():
    assert "x.npz" in refusal(ECHO, "x.npz", status=2)["message"]


def test_extra_arrays_are_passed_over_with_one_warning_and_a_mask_may_be_bool():
    for name in "ab":
        np.savez(name, ids=[5, 6], mask=[True, False], text=np.array([{}]), label=3)
    result = report("run", save(MASKED), "--inputs", "a.npz", "b.npz", "--save=out.npz")
    assert codes(result) == ["unused-array"]
    assert as_lists(np.load("out.npz")) == {"a/y": [5, 0], "b/y": [5, 0]}


def test_a_folder_with_a_file_for_each_input_is_one_sample():
    Path("one").mkdir()
    np.save("one/ids.npy", [5, 6])
    np.save("one/mask.npy", [0, 1])
    assert as_lists(outputs(MASKED, "--inputs=one")) == {"y": [0, 6]}


def test_a_sample_that_does_not_fit_is_told_why():
    np.save("bare.npy", [1])
    np.savez("misspelt.npz", ids=[1], Mask=[1])
    Path("torch").mkdir()
    Path("torch/old.pt").write_bytes(pickle.dumps(0, 2))
    for path, words in {
        "bare.npy": "needs 2 inputs",
        "misspelt.npz": "'mask' is missing, and the model has no input 'Mask'",
        "torch": "torch.save",
    }.items():
        assert words in refusal(MASKED, "--inputs", path)["message"]
    np.save("two.npy", [2])
    flag = parse("g (bool[1] x) => (bool[1] y) { y = Not(x) }")
    assert refusal(flag, "--inputs=two.npy")["code"] == "input-type"
    assert as_lists(outputs(flag, "--inputs=bare.npy")) == {"y": [False]}


def test_the_worst_sample_is_named_and_so_is_one_whose_length_differs():
    for name, x in {"calm": [1, 0], "wild": [1, 9], "mild": [1, 2]}.items():
        np.save(name, np.float32(x))
    inputs = ["--inputs", "calm.npy", "wild.npy", "mild.npy"]
    squares = save(parse("g (float[n] x) => (float[n] y) { y = Mul(x, x) }"), "b.onnx")
    result = report("compare", save(ECHO), squares, *inputs, status=1)
    assert result["worst_sample"] == 1
    assert "'wild.npy'" in result["notes"][0]
    assert "2 of the 3" in result["notes"][0]

    graph = "g (float[n] x) => (float[m] y) { is = Less(x, limit)  y = Compress(x, is) }"
    paths = [save(parse(graph, limit=np.float32(limit)), f"{limit}.onnx") for limit in (5, 10)]
    [found] = report("compare", *paths, *inputs, status=1)["findings"]
    assert "'wild.npy', its length along axis 0 is 2, not 1" in found["message"]


# Noise

COUNT = 20_000


@pytest.mark.parametrize(
    ("nodes", "kind"),
    [
        (f"y = RandomNormal<shape = [{COUNT}], mean = 3.0, scale = 2.0>()", "float"),
        (f"y = RandomUniform<shape = [{COUNT}], low = -1.0, high = 5.0, dtype = 11>()", "double"),
        ("y = RandomNormalLike(x)", "float"),
        ("y = RandomUniformLike<seed = 4.0>(x)", "float"),
        (f"y = Multinomial<sample_size = {COUNT}>(logits)", "int32"),
        ("y = Dropout(x, ratio, yes)", "float"),
        ("d, y = Dropout(x, , yes)", "bool"),
    ],
)
def test_noise_has_the_runtimes_law_and_repeats(nodes, kind):
    constants = {"logits": np.float32([[0, 1, 2], [3, 0, 0]]), "ratio": np.float32(0.2)}
    model = parse(f"g (float[n] x) => ({kind}[] y) {{ {nodes} }}", yes=True, **constants)
    x = np.full(COUNT, 0.3, np.float32)
    np.save("x.npy", x)
    first, second = outputs(model, "--inputs", "x.npy", "x.npy").values()
    np.testing.assert_array_equal(first, second)
    [theirs] = run(model, {"x": x})
    assert (first.dtype, first.shape) == (theirs.dtype, theirs.shape)
    # Seven standard errors, since the runtime's own draw is not seeded.
    slack = 7 * np.sqrt(2 / COUNT) * theirs.std()
    np.testing.assert_allclose(first.mean(-1), theirs.mean(-1), atol=slack)
    np.testing.assert_allclose(first.std(-1), theirs.std(-1), atol=slack)


def test_bernoulli_gives_1_with_the_probability_that_it_is_given():
    np.save("x.npy", np.full(COUNT, 0.3, np.float32))
    model = parse("g (float[n] x) => (int32[n] y) { y = Bernoulli<dtype = 6>(x) }")
    assert outputs(model, "--inputs=x.npy")["y"].mean() == pytest.approx(0.3, abs=0.02)


def test_each_node_round_call_and_seed_has_its_own_noise():
    model = parse(
        """g (float[4] x) => (float[4] a, float[4] b, float[4] c, float[4] d, float[2, 4] e) {
            a = RandomNormal<shape = [4]>()  b = RandomNormal<shape = [4]>()
            c = local.F(x)  d = local.F(x)
            e = Loop(two, "") <body = body (int64 i, bool go) => (bool on, float[4] r) {
                on = Identity(go)  r = RandomNormalLike(x) }> }
        <domain: "local", opset_import: ["": 17]> F (h) => (q) { q = RandomNormalLike(h) }""",
        domains=', "local": 1',
        two=np.int64(2),
    )
    draws = [values for seed in "01" for values in outputs(model, "--seed", seed).values()]
    assert len(np.unique(np.concatenate([values.ravel() for values in draws]))) == 2 * 6 * 4


SAMPLER = parse(
    """g (float[4, 32] x) => (float[4, 32] y) {
        mean = MatMul(x, w)  late = RandomNormalLike(mean)  early = RandomUniformLike(x)
        z = Sum(mean, late, early)  y = MatMul(z, w) }""",
    w=normal(32, 32, scale=0.1),
)


@pytest.mark.parametrize("flags", ["fp16", "fp16 --compute --convert-io", "bf16 --compute"])
def test_a_converted_model_gets_the_same_noise(flags):
    convert(SAMPLER, *flags.split())
    result = report("compare", "in.onnx", "out.onnx", "--max-rms=0.01", "--inside")
    assert any("random numbers" in note for note in result["notes"])


def test_a_model_with_noise_is_tuned_and_keeps_its_own_operators():
    result = report("tune", save(SAMPLER), "out.onnx", "--to=fp16", "--max-rms=0.002")
    assert [node["op_type"] for node in result["converted_nodes"]].count("MatMul") == 2
    assert {"late", "early"} <= set(wide_nodes(result))
    assert run("out.onnx", {"x": normal(4, 32)})[0].std() > 0.1
