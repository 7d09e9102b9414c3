"""Random programs. Each statement is tried on the oracle, and kept if NumPy takes it."""

import math
from functools import partial

import numpy as np

from tests.language import oracle
from tests.language.intervals import FLOATS, NUMPY, STORED

EXTENTS = [0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 8, 12, 16, 17, 24, 31, 32, 33, 40, 64, 65, 100, 128, 129, 256, 515, 1024]
LONG_EXTENTS = [1031, 2048, 4099, 8192, 20011]
DTYPES = ["f32"] * 7 + ["bf16"] * 3 + ["f16", "f16", "f64", "i64", "i32", "i16", "i8", "u8", "bool", "fp8"]
RARE_DTYPES = ["u16", "u32", "e5m2", "e8m0"]
UNARY = "abs sign exp exp2 expm1 log log2 log1p sqrt rsqrt sin cos tanh sigmoid erf floor ceil rint relu silu gelu"
UNARY += " sinh cosh"
RARE_UNARY = (
    "tan arcsin arccos arctan arcsinh arccosh arctanh log10 cbrt erfc erfinv lgamma trunc signbit elu leaky_relu"
)
RARE_BINARY = "arctan2 hypot copysign fmod fmax fmin"
SIGNS = "+ + + - - * * * / / // % < >= == != & | ^ << >> maximum minimum **"
REDUCTIONS = "sum sum sum sum mean mean max max min prod any all argmax argmin var std logsumexp"
IDIOMS = [
    "{x} - mean({x}, {axes}, keepdims=True)",
    "{x} * rsqrt(mean(f32({x}) ** 2, {axes}, keepdims=True) + eps)",
    "({x} - mean({x}, {axes}, keepdims=True)) / (std({x}, {axes}, keepdims=True) + 1)",
    "exp({x} - max({x}, {axes}, keepdims=True))"
    " / sum(exp({x} - max({x}, {axes}, keepdims=True)), {axes}, keepdims=True)",
    "{x} * sum({x} * {y}, {axes}, keepdims=True)",
    "sum({x} * max({y}, {axes}, keepdims=True), 0)",
    "{x} - sum({x}, {axes})",
    "softmax({x}, {axes})",
    "log_softmax({x}, {axes})",
    "take_along_axis({x}, argmax({y}, -1, keepdims=True), -1)",
    "where(arange({x}.shape[-1]) % 3 == 1, -inf, {x})",
    "{x}[..., 1:] * {x}[..., :-1]",
    "{x} - {x}[..., -1:]",
    "stack([{x}[..., 1::2], {x}[..., ::2]], -1).reshape({x}.shape)",
    "{x}[arange({x}.shape[0]), argmin({y}, 1)]",
    "floor({x} / max(abs({x}), {axes}, keepdims=True))",
    "i32({x} * 41 / 41)",
    "floor({x} * {y} / {y})",
]
ROW_IDIOMS = [
    *["cumsum({x}, {axis})"] * 4,
    *["topk({x}, {k}, {axis})[0]", "topk({x}, {k}, {axis})[1]"] * 2,
    *["bincount(i32({x}), {bins})", "bincount({x}, {bins})"],
    "cumsum({x})",
    "cumprod({x}, {axis})",
    "cumprod(1 + f32({x}) / 512, {axis})",
    "cumsum({x} > {y}, {axis}) - 1",
    "cumsum({x}[..., ::-1], -1)[..., ::-1]",
    "cumsum(softmax({x}, {axis}), {axis})",
    "cumsum(cumsum({x}, {axis}) * {y}, {axis})",
    "cumsum({x}, {axis}) / sum(abs({x}), {axis}, keepdims=True)",
    "cumsum({x}, {axis}) - max(cumsum({x}, {axis}), {axis}, keepdims=True)",
    "take_along_axis({x}, cumsum({x} > 0, {axis}) - 1, {axis})",
    "topk({x}, {k}, {axis})[0] - logsumexp({x}, {axis}, keepdims=True)",
    "softmax(topk({x}, {k}, {axis})[0], {axis}) * topk({x}, {k}, {axis})[1]",
    "cumsum(topk({x}, {k}, {axis})[0], {axis})",
    "take_along_axis({y}, topk({x}, {k}, {axis})[1], {axis})",
    "topk(cumsum({x} > 0, {axis}), {k}, {axis})[1]",
    "{x} >= topk({x}, {k}, -1)[0][..., -1:]",
    "{x} - sum(topk({x}, {k}, {axis})[0], {axis}, keepdims=True)",
    "cumsum(bincount(i64(abs({x}) * 9), {bins}), -1)",
    "bincount(topk({x}, {k}, -1)[1].reshape(-1), {bins})",
    "argmax(bincount(u8({x}), {bins} + 1), -1)",
]


class Writer:
    def __init__(self, rng, max_elements, library=False):
        self.library, self.dtypes = library, DTYPES + RARE_DTYPES * 2 * library
        self.rng, self.max_elements = rng, max_elements
        self.sizes = self._sizes()
        self.variables = {**self.sizes, "eps": 0.125}
        self.inputs, self.tensors, self.lines = {}, [], []

    def _sizes(self):
        while True:
            extents = [self.rng.choice(LONG_EXTENTS if self.rng.random() < 0.1 else EXTENTS) for _ in "ABCD"]
            extents = extents[: self.rng.choice([1, 2, 2, 2, 3, 3, 4])]
            if math.prod(filter(None, extents)) <= self.max_elements:
                return dict(zip("ABCD", extents, strict=False))

    def add_input(self):
        rng, dims = self.rng, list(self.sizes)
        if self.inputs and rng.random() < 0.6:
            dims = [rng.choice([dim, dim, dim, "1"]) for dim in dims][rng.randint(0, len(dims)) :]
            if len(dims) > 1 and rng.random() < 0.3:
                dims = rng.choice([dims[::-1], [f"{dims[0]}*{dims[1]}", *dims[2:]], [*dims[:-1], f"2*{dims[-1]}"]])
        name, dtype = f"x{len(self.inputs)}", rng.choice(self.dtypes)
        self.inputs[name] = f"{dtype}[{', '.join(dims)}]"
        self.variables[name] = oracle.exact(np.ones(shape_of(self.inputs[name], self.sizes), NUMPY[dtype]))
        self.tensors.append(name)

    def add_statement(self, row_wise=False):
        makers = [self.unary, self.binary, self.select, self.reduce, self.idiom, self.view, self.join, self.gather]
        makers.append(self.shuffle)
        for attempt in range(30):
            name = f"v{len(self.lines)}"
            try:
                maker = self.row_wise if row_wise and attempt < 10 else None
                if self.library and self.rng.random() < 0.5:
                    maker = self.rng.choice([self.rare_function, self.bits, self.shape_helper])
                line = f"{name} = {maker() if maker else self.rng.choices(makers, [3, 7, 1, 5, 3, 5, 1, 2, 1])[0]()}"
                oracle.execute(line, self.variables)
            except (ValueError, IndexError, TypeError, AttributeError, MemoryError):
                continue
            shape = self.variables[name].shape
            if len(shape) <= 6 and math.prod(filter(None, shape)) <= 2 * self.max_elements:
                self.lines.append(line)
                self.tensors.append(name)
                return

    def pick(self, stored=False, like=None):
        """A tensor and its shape, recent ones first. A storage type is cast unless it is only to be moved."""
        names = self.tensors
        if like is not None:
            names = [name for name in names if _broadcast_size(self.variables[name].shape, like) <= self.max_elements]
        name = self.rng.choice(names[-2:] if self.rng.random() < 0.55 else names)
        value = self.variables[name]
        return name if stored or value.dtype not in STORED else f"f32({name})", value.shape

    def number(self):
        return self.rng.choice(["2", "3", "(-1)", "0", "300", "0.5", "1.7", "(-0.25)", "eps", *self.sizes])

    def axes(self, rank):
        chosen = self.rng.sample(range(rank), min(self.rng.choice([1, 1, 1, 2, 2, 3]), rank))
        chosen = [axis - rank * (self.rng.random() < 0.4) for axis in chosen]
        return self.rng.choice([chosen[0] if len(chosen) == 1 else tuple(chosen)] * 6 + [-1, -1, None] * (rank > 0))

    def unary(self):
        x, choice = self.pick()[0], self.rng.choice
        function = choice(
            [choice(UNARY.split())] * 5 + [choice(self.dtypes)] * 4 + [choice(["isnan", "isinf", "isfinite"])]
        )
        if function in ("log", "log2", "log1p", "sqrt", "rsqrt") and self.rng.random() < 0.7:
            x = f"abs({x}) + 1"
        return choice([f"{function}({x})"] * 8 + [f"-{x}", f"~{x}", f"{x} ** {choice([0, 1, 2, 2, 3, 11, -1, 0.5])}"])

    def binary(self):
        x, shape = self.pick()
        pair = [x, self.number() if self.rng.random() < 0.3 else self.pick(like=shape)[0]]
        self.rng.shuffle(pair)
        sign = self.rng.choice(SIGNS.split())
        if sign == "**":
            pair[1] = f"abs({pair[1]})" if pair[1] in self.tensors else "2"
            pair[0] = x
        return f"{sign}({pair[0]}, {pair[1]})" if sign.isalpha() else f" {sign} ".join(pair)

    def rare_function(self):
        (x, shape), choice = self.pick(), self.rng.choice
        y = self.pick(like=shape)[0]
        forms = [f"{choice(RARE_UNARY.split())}({x})"] * 5 + [f"{choice(RARE_BINARY.split())}({x}, {y})"] * 3
        return choice([*forms, f"ldexp({x}, i32({y}))", f"nansum({x}, {self.axes(len(shape))})"])

    def bits(self):
        x, y = self.pick(stored=True)[0], self.pick()[0]
        width = np.dtype(NUMPY[self.variables[x].dtype]).itemsize
        target = self.rng.choice([name for name in NUMPY if np.dtype(NUMPY[name]).itemsize == width and name != "bool"])
        return self.rng.choice([f"bitcast({x}, {target})"] * 2 + [f"pack_fp4({y})", f"unpack_fp4(u8({y}))"])

    def shape_helper(self):
        (x, shape), choice = self.pick(stored=True), self.rng.choice
        axis, size = self.rng.randrange(len(shape)), choice(list(self.sizes))
        widths = "".join(f"({choice([0, 0, 1, 3])}, {choice([0, 0, 2, f'-{size} % 8'])}), " for _ in shape)
        forms = [f"pad({x}, ({widths}))"] * 2 + [f"roll({x}, {choice([1, -2, 5, size])}, {axis})", f"flip({x}, {axis})"]
        forms += [f"broadcast_to({x}, (3, *{x}.shape))", f"tile({x}, 2)", f"repeat_interleave({x}, 3, {axis})"]
        return choice([*forms, f"tril({x}, {choice([0, 1, -2])})"])

    def select(self):
        x, shape = self.pick()
        y, z = self.pick(like=shape)[0], self.rng.choice([x, self.number()])
        return self.rng.choice([f"where({x} > {y}, {z}, {y})", f"where({y}, {x}, {z})", f"clip({x}, -1, 1.5)"])

    def reduce(self):
        (x, shape), kind = self.pick(), self.rng.choice(REDUCTIONS.split())
        options = self.rng.choice(["", ", keepdims=True"]) + ", ddof=1" * (kind == "var" and self.rng.random() < 0.5)
        return f"{kind}({x}, {self.axes(len(shape))}{options})"

    def idiom(self):
        x, shape = self.pick()
        return self.rng.choice(IDIOMS).format(x=x, y=self.pick(like=shape)[0], axes=self.axes(len(shape)))

    def row_wise(self):
        (x, shape), rng = self.pick(), self.rng
        axis = rng.choice([-1, -1, rng.randrange(-len(shape), len(shape))])
        k, bins = min(rng.choice([1, 2, 3, 8, 20, 33, 64]), shape[axis]), rng.choice([0, 1, 5, 40, 4100, *self.sizes])
        return rng.choice(ROW_IDIOMS).format(x=x, y=self.pick(like=shape)[0], axis=axis, k=k, bins=bins)

    def view(self):
        (x, shape), rng = self.pick(stored=True), self.rng
        order, cut = tuple(rng.sample(range(len(shape)), len(shape))), rng.randint(0, len(shape))
        factor = rng.choice([2, 3, 4, 8])
        forms = [f"{x}[{self.subscript(len(shape))}]"] * 6 + [f"{x}.transpose({order})"] * 2 + [f"{x}.T"]
        forms += [f"{x}.reshape({x}.shape[:{cut}] + (-1,))", f"{x}.reshape(-1, *{x}.shape[{cut}:])"]
        forms += [f"{x}.reshape({x}.shape[::-1])", f"{x}.reshape(*{x}.shape[:-1], -1, {factor})"]
        return rng.choice(forms)

    def shuffle(self):
        """A chain of reshapes and transposes, in which every index depends on all the sizes."""
        (x, shape), rng = self.pick(stored=True), self.rng
        chain, order = x, list(range(len(shape)))
        for _ in range(rng.choice([2, 3, 4, 6, 14])):
            rng.shuffle(order)
            chain += f".reshape({''.join(f'{x}.shape[{axis}], ' for axis in order) or '()'})"
            chain += rng.choice([".T", f".transpose({tuple(rng.sample(order, len(order)))})"])
        return chain

    def subscript(self, rank, indices=()):
        rng = self.rng

        def bound():
            size = rng.choice(list(self.sizes))
            return rng.choice([""] * 6 + ["1", "2", "3", "5", "-1", "-2", "-7", size, f"-{size}", f"{size} // 2"])

        def item():
            part = f"{bound()}:{bound()}:{rng.choice(['', '', '', '', '2', '3', '-1', '-2'])}"
            return rng.choice(
                [":", ":", part, part, part, rng.choice(["0", "1", "-1", f"{rng.choice([*self.sizes])} - 1"])]
            )

        items = [*indices, *(item() for _ in range(rng.randint(0, rank - len(indices))))]
        items += ["None"] * (rng.random() < 0.3) + ["..."] * (rng.random() < 0.4 or not items)
        rng.shuffle(items)
        return ", ".join(items)

    def join(self):
        x, shape = self.pick()
        parts = ", ".join([x, *(self.pick(like=shape)[0] for _ in range(self.rng.randint(1, 2)))])
        return f"{self.rng.choice(['concatenate', 'stack'])}([{parts}], {self.rng.randint(-len(shape), len(shape))})"

    def gather(self):
        (x, shape), rng = self.pick(stored=True), self.rng
        y, other = self.pick()
        if math.prod(filter(None, shape)) * math.prod(filter(None, other)) > 200 * self.max_elements:
            y, other = f"{y}[{', '.join([':3'] * len(other))}]", tuple(min(extent, 3) for extent in other)
        index = f"{rng.choice(['i64', 'i64', 'i32', 'i8'])}({y})"
        if len(other) == len(shape) and rng.random() < 0.6:
            return f"take_along_axis({x}, {index}, {rng.randrange(len(shape))})"
        indices = rng.choice([[index]] * 3 + [[index, f"{index} % 2"], [f"arange({rng.choice([*self.sizes])} % 9)"]])
        return f"{x}[{self.subscript(len(shape), indices)}]"


def _broadcast_size(a, b):
    try:
        return math.prod(filter(None, np.broadcast_shapes(a, b))) / 2
    except ValueError:
        return math.inf


def shape_of(declaration, sizes):
    return tuple(eval(declaration[declaration.index("[") :], {}, dict(sizes)))


def dtype_of(declaration):
    return declaration.partition("[")[0]


def random_document(rng, max_elements=20_000, statements=9, row_wise=False, library=False):
    """A spec with fixed sizes. With `row_wise`, about half its statements have a scan, a top-k or a bincount.

    With `library`, about half have a rarer function, a bit format or a shape helper.
    """
    writer = Writer(rng, max_elements, library)
    for _ in range(rng.choice([1, 1, 2, 2, 3, 4])):
        writer.add_input()
    for _ in range(rng.randint(1, statements)):
        writer.add_statement(row_wise and rng.random() < 0.55)
    names = writer.tensors[len(writer.inputs) :] or writer.tensors
    outputs = list(dict.fromkeys([names[-1], *rng.choices(names, k=rng.choice([0, 1, 1, 2, 3]))]))
    floats = any(dtype_of(text) in FLOATS for text in writer.inputs.values())
    return {
        "inputs": writer.inputs,
        "scalars": {"eps": 0.125},
        "sizes": writer.sizes,
        "math": "fast" if floats and rng.random() < 0.2 else "precise",
        "program": "\n".join(writer.lines or ["pass"]) + "\n",
        "outputs": outputs,
    }


row_wise_document = partial(random_document, row_wise=True)
library_document = partial(random_document, library=True)
