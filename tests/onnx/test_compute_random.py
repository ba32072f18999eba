"""Random graphs, converted with random options, stay valid and keep their results."""

import random
import re

import numpy as np
import pytest
from backend_models import run_or_skip
from command import fewbits
from support import assert_close, check_fully, convert, normal, parse, run, save
from true_rounding import run_truly

TYPE = "float[4, 32]"
# Each makes {r} from {a} and {b}, keeps values of order one, and is smooth in them.
PIECES = [
    "{r} = MatMul({a}, u)",
    "{r} = Gemm<transB = 1>({a}, v, bias)",
    "{r}t = Transpose(u)  {r} = MatMul({a}, {r}t)",
    "{r} = Tanh({a})",
    "{r} = Mean({a}, {b})",
    "{r} = Max({a}, bias)",
    "{r} = Identity({a})",
    "{r} = Cast<to = 1>({a})",
    "{r} = CastLike({a}, {b})",
    "{r}h = Cast<to = 10>({a})  {r} = Cast<to = 1>({r}h)",
    "{r}d = Cast<to = 11>({a})  {r} = Cast<to = 1>({r}d)",
    "{r}t = Tanh({a})  {r}e = Exp({r}t)  {r} = Log({r}e)",
    "{r}m = Where(hidden, lowest, {a})  {r}s = Softmax({r}m)  {r} = Add({r}s, {b})",
    "{r}s = Mul({a}, {a})  {r}m = ReduceMean<axes = [1]>({r}s)  {r}e = Add({r}m, half)"
    "  {r}q = Sqrt({r}e)  {r} = Div({a}, {r}q)",
    "{r}n, {r}m = LayerNormalization<epsilon = 0.5>({a}, bias)  {r} = Add({r}n, {r}m)",
    "{r}s = Shape({a})  {r}z = ConstantOfShape({r}s)  {r} = Add({r}z, {b})",
    "{r}i = EyeLike({a})  {r} = Sub({b}, {r}i)",
    "{r}k = Constant<value_float = 0.5>()  {r} = Mul({a}, {r}k)",
    "{r}l = SequenceConstruct({a}, {b})  {r} = SequenceAt({r}l, one)",
    "{r}o = Optional({a})  {r} = OptionalGetElement({r}o)",
]


def random_nodes(dice, visible, prefix, count, depth):
    """Some nodes, and the names of the values that they make."""
    lines, made = [], []
    for number in range(count):
        r, recent = f"{prefix}{number}_", (visible + made)[-4:]
        a, b = dice.choice(recent), dice.choice(visible + made)
        kind = dice.random() if depth else 1
        if kind < 0.1:
            branches = [random_nodes(dice, [b, a], r + side, 3, depth - 1) for side in "pq"]
            then, other = (f"g () => ({TYPE} {m[-1]}) {{ {text} }}" for text, m in branches)
            lines.append(f"{r} = If<then_branch = {then}, else_branch = {other}>(flag)")
        elif kind < 0.2:
            text, inner = random_nodes(dice, [b, f"{r}s"], f"{r}b", 3, depth - 1)
            lines.append(
                f"""{r} = Loop(two, , {a}) <body = g (int64 {r}i, bool {r}c, {TYPE} {r}s)
                    => (bool {r}go, {TYPE} {inner[-1]}) {{ {r}go = Identity({r}c)  {text} }}>"""
            )
        else:
            lines.append(dice.choice(PIECES).format(r=r, a=a, b=b))
        made.append(r)
    return "\n".join(lines), made


SEEDS = [pytest.param(seed, marks=[pytest.mark.long] if seed >= 25 else []) for seed in range(600)]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph(seed):
    dice = random.Random(seed)
    text, made = random_nodes(dice, ["x"], "n", 14, depth=2)
    outputs = ", ".join(f"{TYPE} {name}" for name in [*dice.sample(made[:-1], 2), made[-1]])
    model = parse(
        f"g ({TYPE} x, bool flag) => ({outputs}) {{ {text} }}",
        u=normal(32, 32, seed=1, scale=0.15),
        v=normal(32, 32, seed=2, scale=0.15),
        bias=normal(32, scale=0.5),
        hidden=np.arange(32) > 20,
        lowest=np.finfo(np.float32).min,
        half=np.float32(0.5),
        one=np.int64(1),
        two=np.int64(2),
    )
    feeds = {"x": normal(4, 32, seed=seed), "flag": np.array(seed % 2 == 0)}
    # ONNX Runtime loses a value that was cast to float64 and back, if a subgraph captures it.
    expected = run_or_skip(model, feeds, optimise=False)
    flags = [f"--keep={dice.choice(made)}*", f"--narrow={dice.choice(made)}*", "--convert-io"]
    flags += ["--keep=u", "--keep-op=Cast", "--min-elements=1"]
    flags = [flag for flag in flags if dice.random() < 0.25]
    # A graph may have no Cast, and a piece no node that can be narrowed.
    for option in ("--narrow", "--keep-op"):
        words = ["convert", save(model), "out.onnx", "--to=fp16", "--compute", *flags]
        if re.search(f"{option} .* matches no node", fewbits(*words, status=None).stderr):
            flags = [flag for flag in flags if not flag.startswith(option)]
    result = convert(model, "float16", "--compute", *flags)
    check_fully()
    given = feeds | {"x": feeds["x"].astype(np.float16)} if result["converted_io"] else feeds
    assert_close(run_truly("out.onnx", feeds), expected, 0.02, least=1)
    for optimise in (True, False):
        assert_close(run("out.onnx", given, optimise), expected, 0.02, least=1)
