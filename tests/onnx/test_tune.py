"""`fewbits tune` keeps what it can in 16 bits, and its result passes under true rounding."""

import html
import os
import pty
import re
import select
import shlex
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import FEWBITS, codes, fewbits, report
from support import check_fully, lowest_cosine, normal, parse, run, save, wide_inside
from tricky_models import NAMES, model_and_feeds
from true_rounding import narrow_share, run_truly

X = normal(16, 64, seed=100)


def chain(depth=8, middle="", **constants):
    """Layers with residual connections. `middle` makes `after` from `before`, half way along."""
    nodes, last = [], "x"
    for n in range(depth):
        if middle and n == depth // 2:
            nodes.append(f"before = Identity({last})  {middle}")
            last = "after"
        result = "y" if n == depth - 1 else f"h{n}"
        nodes.append(f"m{n} = MatMul({last}, w{n})  t{n} = Tanh(m{n})")
        nodes.append(f"{result} = Add({last}, t{n})")
        last = result
    weights = {f"w{n}": normal(64, 64, seed=n, scale=1 / 16) for n in range(depth)}
    arrays = {name: np.asarray(values, np.float32) for name, values in constants.items()}
    graph = f"g (float[N, 64] x) => (float[N, 64] y) {{ {' '.join(nodes)} }}"
    return parse(graph, **weights, **arrays)


def with_cancellation():
    """A chain whose nodes `up` and `after` add 2000 and take it away, which loses the low bits."""
    return chain(middle="up = Add(before, far)  after = Sub(up, far)", far=2000)


def arguments(model, atol, *flags, to="float16", samples=({"x": X},)):
    path = save(model) if isinstance(model, onnx.ModelProto) else model
    for number, sample in enumerate(samples):
        np.savez(f"sample{number}.npz", **sample)
    inputs = [f"--inputs=sample{number}.npz" for number in range(len(samples))]
    return ["tune", path, "out.onnx", f"--to={to}", f"--atol={atol}", *inputs, *flags]


def tuned(model, atol, *flags, to="float16", samples=({"x": X},)):
    """Tunes a model, holds the result to the tolerance and to its replay, and gives the report."""
    command = arguments(model, atol, *flags, to=to, samples=samples)
    result = report(*command)
    for sample in samples:
        for got, want in zip(run_truly("out.onnx", sample), run(command[1], sample), strict=True):
            np.testing.assert_allclose(got, want, rtol=0.01, atol=atol)
    if to == "float16" and "--convert-io" not in flags:
        run("out.onnx", samples[0])
    fewbits("convert", command[1], "again.onnx", *result["replay"])
    assert onnx.load("again.onnx") == onnx.load("out.onnx")
    return result


def test_a_loose_tolerance_takes_one_attempt():
    result = tuned(chain(), 0.1)
    check_fully()
    assert (result["attempts"], wide_inside(result)) == (1, {})
    assert result["replay"] == ["--to=float16", "--compute"]


@pytest.mark.parametrize(("to", "atol"), [("float16", 4e-3), ("bfloat16", 4e-2)])
def test_a_tighter_tolerance_leaves_fewer_nodes_narrow_and_the_matmuls_go_last(to, atol):
    counts, shares = [], []
    for share in (2, 0.5, 0.1):
        counts.append(len(tuned(chain(), atol * share, to=to)["converted_nodes"]))
        shares.append(narrow_share("out.onnx"))
    assert counts[0] == 22 > counts[1] > counts[2] > 0
    assert shares[0] == shares[1] == 1 > shares[2]


def test_a_node_that_rounds_nothing_more_is_narrowed_with_its_neighbours():
    nodes = "a = MatMul(x, u)  r = Relu(a)  t = Neg(r)  b = MatMul(t, v)  up = Add(b, far)"
    model = parse(
        f"""g (float[N, 64] x) => (float[N, 64] y) {{
            {nodes}  back = Sub(up, far)  y = MatMul(back, same) }}""",
        same=np.eye(64, dtype=np.float32),
        u=normal(64, 64, scale=1 / 8),
        v=normal(64, 64, seed=1, scale=1 / 8),
        far=np.float32(2000),
    )
    assert set(wide_inside(tuned(model, 0.002))) == {"up", "back"}


def test_a_cancellation_is_found_and_all_else_stays_narrow():
    result = tuned(with_cancellation(), 0.02)
    assert set(wide_inside(result)) == {"up", "after"}
    assert result["attempts"] <= 15


def test_products_that_fail_one_by_one_are_tried_together():
    """The errors of `a` and `b` cancel. Either would add two fifths to that of `small`."""
    nodes = "small = MatMul(x, u)  a = MatMul(x, v)  b = MatMul(x, w)  large = MatMul(x, z)"
    nodes += "  up = Add(small, a)  y = Sub(up, b)  rest = Softmax(large)"
    w = normal(64, 64, seed=1)
    weights = {"u": 0.9 * normal(64, 64), "v": w, "w": w, "z": normal(64, 64, seed=2, scale=3)}
    graph = f"g (float[N, 64] x) => (float[N, 64] y, float[N, 64] rest) {{ {nodes} }}"
    model = parse(graph, **weights)
    flags = ["--max-rms=0.0005", "--keep=up", "--keep=y", "--keep=rest"]
    assert set(wide_inside(report(*arguments(model, 1, *flags)))) == {"large", "up", "y", "rest"}


def test_overflow_that_no_rule_foresees_is_seen_in_the_float32_run():
    model = chain(
        middle="a = Mul(before, k)  b = Mul(a, k)  c = Div(b, k)  after = Div(c, k)", k=20
    )
    result = tuned(model, 2, samples=[{"x": X * 100}])
    assert (result["attempts"], wide_inside(result)) == (1, {"b": "overflow", "c": "overflow"})


def stream(scales):
    """Pre-norm blocks, each of which adds about its scale, times a gate, to a residual stream."""
    nodes, weights = ["h0 = MatMul(x, start)"], {"start": normal(64, 64, seed=50, scale=1 / 8)}
    for n, scale in enumerate(scales):
        nodes.append(
            f"""n{n} = LayerNormalization(h{n}, ones)  in{n} = MatMul(n{n}, u{n})
                r{n} = Relu(in{n})  gated{n} = Mul(r{n}, gate{n})  out{n} = MatMul(gated{n}, v{n})
                scaled{n} = Mul(out{n}, ones)  h{n + 1} = Add(h{n}, scaled{n})"""
        )
        weights[f"u{n}"] = normal(64, 64, seed=n, scale=1 / 8)
        weights[f"v{n}"] = normal(64, 64, seed=10 + n, scale=scale / 8)
    gates = ", ".join(f"float gate{n}" for n in range(len(scales)))
    graph = f"""g (float[N, 64] x, {gates}) => (float[N, 64] y) {{
        {" ".join(nodes)}  y = LayerNormalization(h{len(scales)}, ones) }}"""
    return parse(graph, ones=np.ones(64, np.float32), **weights)


def gated(*gates):
    return {"x": X} | {f"gate{n}": np.array(gate, np.float32) for n, gate in enumerate(gates)}


def test_one_overflow_protects_the_whole_stream_and_the_layers_that_write_to_it():
    result = tuned(stream([1000, 1000, 1000]), 0.02, samples=[gated(1, 1, 100)])
    layers = {node["name"] for node in result["converted_nodes"] if node["op_type"] == "MatMul"}
    assert layers == {"in0", "in1", "in2"}
    wide = wide_inside(result)
    assert (wide["out0"], wide["h1"], wide["out2"]) == ("chain", "chain", "overflow")
    assert {"v0", "v1", "v2"} <= {weight["name"] for weight in result["converted"]}
    new = gated(100, 1, 1)
    np.testing.assert_allclose(run_truly("out.onnx", new), run("in.onnx", new), atol=0.02)


def test_a_mask_that_overflows_leaves_its_scores_narrow():
    model = parse(
        """g (float[N, 64] x, float[64] mask) => (float[N, 64] y) {
            scores = MatMul(x, w)  masked = Add(scores, mask)  p = Softmax(masked)
            y = MatMul(p, w) }""",
        w=normal(64, 64, scale=1 / 8),
    )
    result = tuned(model, 0.02, samples=[{"x": X, "mask": np.float32([0, -1e9] * 32)}])
    assert set(wide_inside(result)) == {"masked", "p"}


def test_every_fourth_sample_is_held_back_and_with_few_it_says_so():
    samples = [{"x": normal(2, 64, seed=seed)} for seed in range(8)]
    result = tuned(chain(2), 0.1, samples=samples)
    assert (result["held_back"], codes(result)) == ([3, 7], [])
    assert "so few samples" in fewbits(*arguments(chain(2), 0.1, samples=samples[:4])).stdout


@pytest.mark.parametrize("size", [2000, 2e4])
def test_a_sample_that_was_held_back_and_fails_joins_the_search(size):
    model = parse(
        """g (float[N, 64] x, float[N, 64] far) => (float[N, 64] y) {
            m = MatMul(x, w)  t = Tanh(m)  k = MatMul(t, w)
            up = Add(k, far)  down = Sub(up, far)  a = Tanh(down)  y = MatMul(a, w) }""",
        w=normal(64, 64, scale=1 / 8),
    )
    samples = [{"x": X, "far": X * (size if number == 3 else 1)} for number in range(5)]
    result = tuned(model, 0.02, samples=samples)
    assert (result["held_back"], codes(result)) == ([], ["held-back"])
    assert "up" in wide_inside(result)


def test_criteria_and_chosen_outputs_steer_the_search():
    model = with_cancellation()
    model.graph.output.add().CopyFrom(model.graph.output[0])
    model.graph.output[1].name = "h1"
    np.savez("x.npz", x=X)
    command = ["tune", save(model), "out.onnx", "--to=fp16", "--inputs=x.npz"]
    assert wide_inside(report(*command, "--min-cosine=0.99999", "--output=h1")) == {}
    assert set(wide_inside(report(*command, "--min-cosine=0.99999"))) == {"up", "after"}
    got, want = run_truly("out.onnx", {"x": X})[0], run("in.onnx", {"x": X})[0]
    assert lowest_cosine(got, want) >= 0.99999


def test_a_result_that_gains_little_says_so_with_criteria_that_the_rules_would_meet():
    model = chain()
    for weight in model.graph.initializer[:6]:
        exact = onnx.numpy_helper.to_array(weight).astype(np.float16).astype(np.float32)
        weight.raw_data = exact.tobytes()
    result = tuned(model, 2e-4)
    assert narrow_share("out.onnx") < 0.5
    assert {f"w{n}" for n in range(6)} <= {weight["name"] for weight in result["converted"]}
    assert "little" in result["verdict"]
    [found] = result["findings"]
    offers = re.findall(r"(--atol|--min-cosine) (\S+)", found["advice"])
    assert (found["code"], len(offers)) == ("little-gain", 2)
    for offer in offers:
        again = report("tune", "in.onnx", "out.onnx", "--to=fp16", "--inputs=sample0.npz", *offer)
        assert wide_inside(again) == {}


def test_weights_are_stored_narrow_where_only_the_arithmetic_does_harm():
    # The input's digits matter to the layer, which takes differences. Those of its weights do not.
    signs = np.kron(normal(32, 64, scale=1 / 8), np.float32([[1], [-1]]))
    model = parse(
        "g (float[N, 64] x) => (float[N, 64] y) { m = MatMul(x, signs)  y = MatMul(m, w) }",
        signs=signs,
        w=normal(64, 64, scale=1 / 8),
    )
    result = tuned(model, 0.01, samples=[{"x": X + 500}])
    assert wide_inside(result) == {"m": "error"}
    assert result["left"] == []


def test_every_sample_counts():
    loud = {"x": X * 1e5}
    model = parse(
        """g (float[N, 64] x) => (float[N, 64] y) {
            s = MatMul(x, w)  t = Tanh(s)  y = MatMul(t, w) }""",
        w=normal(64, 64, scale=1 / 8),
    )
    assert wide_inside(tuned(model, 0.02)) == {}
    result = tuned(model, 0.02, samples=[{"x": X}, loud])
    assert wide_inside(result) == {"s": "overflow", "t": "overflow"}


RMS_NORM = """s = Mul(before, before)  mean = ReduceMean<axes = [1]>(s)  e = Add(mean, eps)
              r = Sqrt(e)  after = Div(before, r)"""


@pytest.mark.parametrize(
    ("size", "eps", "is_narrowed"), [(1, 1e-6, True), (40, 1e-6, False), (1, 1e-12, False)]
)
def test_a_normalisation_is_narrowed_only_if_the_samples_leave_room(size, eps, is_narrowed):
    result = tuned(chain(middle=RMS_NORM, eps=eps), 0.05, samples=[{"x": X * size}])
    assert set(wide_inside(result)) == (set() if is_narrowed else {"s", "mean", "e", "r", "after"})


def test_rounding_within_a_loop_counts():
    middle = """rounds = Constant<value_int = 3>()
        after = Loop(rounds, , before) <body = body (int64 i, bool go, float[N, 64] state)
            => (bool on, float[N, 64] next) {
          on = Identity(go)  m = MatMul(state, w0)  up = Add(m, far)  next = Sub(up, far) }>"""
    assert {"up", "next"} <= set(wide_inside(tuned(chain(middle=middle, far=2000), 0.02)))
    assert narrow_share("out.onnx") == 1


@pytest.mark.parametrize("name", NAMES)
def test_tricky_model(tricky, name):
    original, feeds = model_and_feeds(tricky / name)
    tuned(original, 0.02, samples=[feeds])
    assert narrow_share("out.onnx") >= 0.5


def test_a_hopeless_tolerance_is_refused_early_with_one_that_can_be_met():
    # Storing the table narrow comes nearer than any node does, but is no use as an offer.
    middle = "axis = Constant<value_int = 0>()  s = CumSum(table, axis)  after = Add(before, s)"
    model = chain(middle=middle, table=normal(16, 64, scale=1e-3))
    done = fewbits(*arguments(model, 1e-9, "--rtol=0"), status=1)
    assert not Path("out.onnx").exists()
    offers = re.findall(r"--atol (\S+) would allow (\d+) node", done.stderr)
    assert len(offers) == 2
    for atol, count in offers:
        result = report(*arguments(model, atol, "--rtol=0"))
        assert len(result["converted_nodes"]) >= int(count)


def test_a_model_with_nothing_to_convert_is_done():
    model = parse("g (float[N, 64] x) => (float[N, 64] y) { y = Relu(x) }")
    assert wide_inside(tuned(model, 0)) == {"y": "casts"}


def test_the_users_own_choices_are_kept_and_replayed():
    result = tuned(chain(), 0.1, "--keep=m3", "--keep-op=Tanh", "--convert-io")
    assert wide_inside(result)["m3"] == wide_inside(result)["t0"] == "kept"
    assert result["converted_io"] == ["x", "y"]


def test_a_weight_that_the_user_names_is_reported_as_such():
    [left] = tuned(chain(), 0.1, "--keep=w3")["left"]
    assert (left["name"], left["explanation"]) == ("w3", "you asked to keep it")


def test_the_printed_command_replays_names_that_a_shell_or_a_glob_would_misread():
    model = with_cancellation()
    names = {"up": "it's $(false) [a]*\n", "after": "-m?\\", "m0": "it's $(false) a\n"}
    for node in model.graph.node:
        node.name = names.get(node.output[0], "")
    command = fewbits(*arguments(model, 0.02)).stdout.splitlines()[-1]
    Path("out.onnx").rename("first.onnx")
    subprocess.run(command.replace("fewbits", shlex.quote(FEWBITS), 1), shell=True, check=True)
    assert Path("out.onnx").read_bytes() == Path("first.onnx").read_bytes()
    assert narrow_share("out.onnx") == 1


def test_with_no_time_every_node_is_float32_and_the_weights_are_narrow_if_they_pass():
    result = tuned(chain(), 0.1, "--time-limit=0")
    assert (result["stopped_early"], codes(result)) == (True, ["stopped"])
    assert set(wide_inside(result).values()) == {"untried"}
    assert len(result["converted"]) == 8
    assert tuned(chain(), 1e-6, "--time-limit=0")["converted"] == []


def test_an_interrupt_writes_the_best_model_so_far():
    sample = {"x": normal(3000, 64)}
    command = [FEWBITS, *map(str, arguments(chain(24), 0.01, samples=[sample]))]
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs) as process:
        shown = b""
        while not re.search(rb"attempt \d+: [1-9]", shown):
            assert process.poll() is None
            shown += os.read(ours, 4096) if select.select([ours], [], [], 1)[0] else b""
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    assert b"stopped before its end" in os.read(ours, 1 << 16)
    assert narrow_share("out.onnx") > 0
    expected = run("in.onnx", sample)
    np.testing.assert_allclose(run_truly("out.onnx", sample), expected, rtol=0.01, atol=0.01)


def test_the_page_says_what_stayed_in_float32():
    model = with_cancellation()
    next(node for node in model.graph.node if node.output[0] == "up").name = "<b>up"
    fewbits(*arguments(model, 0.02, "--report=page.html"))
    page = Path("page.html").read_text()
    assert re.search("<b>up.*its rounding alone", html.unescape(page))
    assert "<b>up" not in page


def test_without_inputs_it_says_that_they_are_random():
    done = fewbits("tune", save(chain()), "out.onnx", "--to=fp16", "--atol=0.1", "--shape=N=3")
    assert "random: x [3, 64]" in done.stdout


@pytest.mark.parametrize("flag", ["--to=fp8", "--time-limit=-1"])
def test_wrong_usage(flag):
    to = [] if flag.startswith("--to=") else ["--to=fp16"]
    done = fewbits("tune", save(chain()), "out.onnx", flag, *to, status=2)
    assert flag.split("=")[0] in done.stderr


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "atol"),
    [("convnext_small", 0.001), ("llama", 0.002), ("llama_hfcast", 0.002), ("bert", 0.003)],
)
def test_large_model(large_model, name, atol):
    path = large_model(name)
    tuned(path, atol, samples=[dict(np.load(path.with_suffix(".npz")))])
    check_fully()
    assert narrow_share("out.onnx") >= 0.95


def test_an_operator_still_finds_its_subgraphs_outputs_by_name():
    model = parse(
        """g (int32[B, T] input_ids, int32[1] longest) => (int32[B, L] text) {
          text = com.microsoft.GreedySearch<eos_token_id = 31, pad_token_id = 30, decoder =
            step (int32[B, T] input_ids, int32[B, T] position_ids, int32[B, S] attention_mask,
                  float[2, B, 2, P, 16] past_0)
                => (float[B, T, 32] logits, float[2, B, 2, S, 16] present_0) {
              e = Gather(table, input_ids)
              a, present_0 = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(
                  e, w, b, attention_mask, past_0)
              logits = MatMul(a, table) }>(input_ids, longest, shortest, penalty) }""",
        domains=', "com.microsoft": 1',
        shortest=np.int32([1]),
        penalty=np.float32([1]),
    )
    weights = {"table": normal(32, 32), "w": normal(32, 96, scale=0.1), "b": normal(96, scale=0.1)}
    step = model.graph.node[0].attribute[2].g
    step.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in weights.items())
    feeds = {"input_ids": np.int32([[4, 5]]), "longest": np.int32([6])}
    np.savez("sample.npz", **feeds)
    result = report("tune", save(model), "out.onnx", "--to=fp16", "--inputs=sample.npz")
    assert "logits" in [node["name"] for node in result["converted_nodes"]]
    np.testing.assert_array_equal(run("out.onnx", feeds), run(model, feeds))
