"""Seeded random graphs of many operators, spelt as each opset has them."""

import random

import numpy as np
from support import normal, parse

SHAPE = (2, 8, 8, 8)
TYPE = f"float{list(SHAPE)}"
OPSETS = [9, 10, 11, 12, 13, 14, 16, 17, 18, 19, 20, 21, 22, 23]
CONSTANTS = {
    "w": normal(8, 8, seed=1, scale=0.3),
    "v": normal(64, 64, seed=2, scale=0.12),
    "k": normal(8, 8, 3, 3, seed=3, scale=0.12),
    "bias": normal(8, seed=4, scale=0.3),
    "row": normal(64, seed=5, scale=0.3),
    "gain": 1 + normal(8, seed=6, scale=0.1),
    "hidden": np.arange(8) > 5,
    "order": np.arange(8)[::-1].copy(),
    "flat": np.int64([16, 64]),
    "whole": np.int64(SHAPE),
    "last": np.int64([3]),
    "twice": np.float32([1, 1, 2, 2]),
    "nothing": np.float32([]),
    "rounds": np.int64(2),
    "one": np.float32(1),
    "lowest": np.finfo(np.float32).min,
    **{n: np.float32(c) for n, c in [("low", -1), ("half", 0.5), ("two", 2), ("eps", 0.01)]},
}
POOL = "kernel_shape = [3, 3], pads = [1, 1, 1, 1]"
ROOT_MEAN_SQUARE = "$s = Pow({}, two)  $m = MEAN($s)  $e = Add($m, eps)  $q = Sqrt($e)"
NORMALISATIONS = [
    ROOT_MEAN_SQUARE.format("@a") + "  $n = Div(@a, $q)  $ = Mul($n, gain)",
    ROOT_MEAN_SQUARE.format("@a") + "  $i = Div(one, $q)  $n = Mul(@a, $i)  $ = Mul(gain, $n)",
    "$c = MEAN(@a)  $d = Sub(@a, $c)  "
    + ROOT_MEAN_SQUARE.format("$d")
    + "  $n = Div($d, $q)  $g = Mul($n, gain)  $ = Add($g, bias)",
]
ELEMENTWISE = ["Relu", "Tanh", "Sigmoid", "Elu", "Selu", "LeakyRelu", "Softplus", "Softsign", "Erf"]
ELEMENTWISE += ["Sin", "Cos", "Abs", "Neg", "HardSigmoid", "Atan"]
# Each piece has its first opset, and nodes that read @a and @b and write $. A name such as $m is
# the piece's own, and `spellings` fills in the calls in capitals. Each keeps values of order one,
# and is continuous. A piece that is listed several times is picked more often.
PIECES = [
    *[(9, f"$ = {op}(@a)") for op in ELEMENTWISE],
    *[(9, f"$ = {op}(@a, @b)") for op in ("Max", "Min", "Mean")],
    *[(9, f"$ = {op}(@a)") for op in ("Identity", "Dropout", "Softmax", "Cast<to = 1>")],
    *[(9, f"$ = {op}<{POOL}>(@a)") for op in ("MaxPool", "AveragePool")],
    *[(9, "$ = MatMul(@a, w)"), (9, "$ = Conv<pads = [1, 1, 1, 1]>(@a, k, bias)")] * 5,
    (9, "$ = ConvTranspose<pads = [1, 1, 1, 1]>(@a, k)"),
    (9, "$f = Reshape(@a, flat)  $g = Gemm<transB = 1>($f, v, row)  $ = Reshape($g, whole)"),
    (9, "$t = Transpose(w)  $m = MatMul(@a, $t)  $ = Add($m, bias)"),
    (9, "$d = Sub(@a, @b)  $ = Mul($d, half)"),
    (9, "$g = GlobalAveragePool(@a)  $s = Sigmoid($g)  $ = Mul(@b, $s)"),
    (9, "$ = BatchNormalization(@a, gain, bias, bias, gain)"),
    (9, "$ = InstanceNormalization<epsilon = 0.1>(@a, gain, bias)"),
    (9, "$ = PRelu(@a, bias)"),
    (9, "$ = Transpose<perm = [0, 2, 1, 3]>(@a)"),
    (9, "$ = Gather<axis = 2>(@a, order)"),
    (9, "$l, $r = SPLIT(@a)  $ = Concat<axis = 1>($r, $l)"),
    (9, "$d = SpaceToDepth<blocksize = 2>(@a)  $ = DepthToSpace<blocksize = 2>($d)"),
    (9, "$u = ENLARGE(@a)  $ = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>($u)"),
    (9, "$ = CLIP(@a)"),
    (9, "$c = Greater(@a, @b)  $ = Where($c, @a, @b)"),
    (9, "$m = Where(hidden, lowest, @a)  $ = Softmax<axis = 3>($m)"),
    (9, "$s = Shape(@a)  $z = ConstantOfShape($s)  $ = Add($z, @b)"),
    (9, "$t = Tanh(@a)  $e = Exp($t)  $ = Log($e)"),
    (9, "$p = Mul(@a, @a)  $q = Mul(@b, @b)  $s = Sum($p, $q, half)  $ = Sqrt($s)"),
    (9, "$h = Cast<to = 10>(@a)  $ = Cast<to = 1>($h)"),
    *[(9, nodes) for nodes in NORMALISATIONS] * 2,
    (
        11,
        f"""$ = If<then_branch = t () => ({TYPE} $p) {{ $p = MatMul(@a, w) }},
                   else_branch = e () => ({TYPE} $q) {{ $q = Softplus(@b) }}>(flag)""",
    ),
    (
        11,
        f"""$ = Loop(rounds, , @a) <body = b (int64 $i, bool $c, {TYPE} $s) => (bool $d, {TYPE} $t)
            {{ $d = Identity($c)  $m = MatMul($s, w)  $t = Tanh($m) }}>""",
    ),
    (12, '$ = Einsum<equation = "abcd,de->abce">(@a, w)'),
    (14, "$ = HardSwish(@a)"),
    (14, "$ = Trilu(@a)"),
    (17, "$ = LayerNormalization<epsilon = 0.1>(@a, gain, bias)"),
    (18, "$ = Mish(@a)"),
    (20, "$ = Gelu(@a)"),
    (23, "$ = RMSNormalization<epsilon = 0.1>(@a, gain)"),
]


def spellings(opset):
    """How an opset writes the calls that changed, around their first input."""
    resize = "Resize({}, twice)" if opset == 10 else "Resize({}, nothing, twice)"
    return {
        "MEAN": "ReduceMean<axes = [-1]>({})" if opset < 18 else "ReduceMean({}, last)",
        "SPLIT": "Split<axis = 1>({})" if opset < 18 else "Split<axis = 1, num_outputs = 2>({})",
        "CLIP": "Clip<min = -1.0, max = 0.5>({})" if opset < 11 else "Clip({}, low, half)",
        "ENLARGE": "Upsample({}, twice)" if opset < 10 else resize,
    }


def random_graph(seed):
    """A model, its inputs, and the names of some of its values."""
    dice = random.Random(seed)
    opset = OPSETS[seed % len(OPSETS)]
    pieces = [text for since, text in PIECES if since <= opset]
    names, lines = ["x"], []
    for number in range(10):
        text = dice.choice(pieces).replace("$", f"n{number}_")
        text = text.replace("@a", names[-1]).replace("@b", dice.choice(names))
        for word, spelling in spellings(opset).items():
            while word in text:
                before, _, rest = text.partition(f"{word}(")
                operand, _, after = rest.partition(")")
                text = before + spelling.format(operand) + after
        lines.append(text)
        names.append(f"n{number}_")
    outputs = ", ".join(f"{TYPE} {name}" for name in [dice.choice(names[1:-1]), names[-1]])
    body = "\n".join(lines)
    used = {name: value for name, value in CONSTANTS.items() if name in body}
    model = parse(f"g ({TYPE} x, bool flag) => ({outputs}) {{ {body} }}", opset, 10, **used)
    return model, {"x": normal(*SHAPE, seed=seed), "flag": np.array(seed % 3 == 0)}, names[1:]
