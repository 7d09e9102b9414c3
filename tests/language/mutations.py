"""Damaged specs for the parser: bytes, tokens, expressions and fields are changed at random."""

import json
import re

import yaml

from tests.language.workloads import EXAMPLES, WORKLOADS, load
from warptune_compiler.frontend.calls import FUNCTIONS
from warptune_compiler.frontend.names import SYNONYMS

_TEXTS = [(EXAMPLES / f"{name}.yaml").read_text() for name in WORKLOADS]
_DOCUMENTS = [load(name) for name in WORKLOADS]
_WORDS = {
    "atoms": "x x x x m i q s w T T H N eps 0 1 -1 2 3 0.5 -0.0 1e308 inf nan True None ... f32 i8 fp8 bool float int"
    " () [] (0,1) [x,x] x.shape 'f32' 'tanh' 2**62 2**63 -2**64 10**300 1j b'' np torch.float x.dtype T-2 T//2 -T"
    " arange(T) sum 9**9**9 x[1:] (x,1) größe",
    "keywords": "axis dim keepdims keepdim ddof dtype min max unbiased approximate shape step stop indices axes x",
    "signs": "+ - * / // % ** & | ^ << >> < <= == != @ and in",
    "marks": "( ) [ ] { } , : ; = . # ' \" \\ * & ! | > - ? % @ ` <<: --- ... !!python/name:os.system &a *a lambda for",
}
_ATOMS, _KEYWORDS, _SIGNS, _MARKS = (words.split() for words in _WORDS.values())
_NAMES = [*FUNCTIONS, *SYNONYMS, "f32", "bf16", "fp8", "u8", "bool", "float", "int", "half", "long", "cumsum"]
_PIECES = [*_MARKS, *"\n\t\r\0\x0c\x1b\x85\xa0\u2028\ufeff\ud800é", "\n  ", "9" * 5000]
_VALUES = [
    *[None, True, 0, -1, 1.5, 2**40, 2**70, 10**5000, float("nan"), float("inf"), "", " ", "x", "1e3", "²", b"x", 1j],
    *[[], [[]], [0], [1, "a"], [None], {}, {1: 2}, {"x": None}, {"strides": [1]}, {"offset": -1}, {"strides": "T"}],
    *["f32[]", "f32[,]", "f32[T*T]", "f32[T-5, 2]", "f32[T//0]", "f32[(T, 1)]", "i8[2**40, 2]", "f32[sum(T)]", {1}],
]


def _expression(rng, depth):
    def inner():
        return _expression(rng, depth - 1)

    if depth <= 0 or rng.random() < 0.2:
        return rng.choice(_ATOMS)
    arguments = [inner() for _ in range(rng.choice([0, 0, 1, 1, 2, 3]))]
    arguments = ", ".join(arguments + [f"{rng.choice(_KEYWORDS)}={inner()}" for _ in range(rng.choice([0, 0, 0, 1]))])
    match rng.randrange(6):
        case 0:
            return f"{rng.choice(['', '', 'np.', 'torch.'])}{rng.choice(_NAMES)}({inner()}, {arguments})"
        case 1:
            return f"({inner()}).{rng.choice(_NAMES)}({arguments})"
        case 2:
            items = [":".join(rng.choice(["", inner()]) for _ in range(rng.choice([2, 3]))), inner(), inner(), "None"]
            return f"({inner()})[{', '.join(rng.sample(items, rng.randint(1, 3)))}]"
        case 3:
            return rng.choice(["-({})", "~({})", "+({})", "({}).T", "({}).shape", "[*({})]", "[x, {}]"]).format(inner())
    return f"({inner()} {rng.choice(_SIGNS)} {inner()})"


def _random_program(rng):
    target = rng.choice(["y ="] * 12 + ["y +=", "y, z =", "y, *z =", "y[0] =", "T =", "y.z =", "y: f32 ="])
    return {
        "inputs": {"x": "f32[T, H]", "m": "bool[H]", "i": "i32[T]", "q": "fp8[N, 1]", "s": "bf16[]", "w": "u8[0, 2*N]"},
        "scalars": {"eps": 0.5},
        "sizes": {"T": [3, 8], "H": 4, "N": [2]},
        "program": f"y = x\n{target} {_expression(rng, rng.choice([1, 1, 2, 2, 3]))}",
        "outputs": ["y"],
    }


def _damaged_text(rng, text):
    tokens = re.findall(r"\w+|\s+|.", text, re.S)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(tokens))
        tokens[at : at + rng.randint(0, 2)] = [rng.choice(["", *rng.choices(tokens, k=2), *rng.choices(_PIECES, k=2)])]
    return "".join(tokens)


def _damaged_value(rng, value):
    if isinstance(value, dict) and value and rng.random() < 0.9:
        key = rng.choice([*value] * 4 + ["layouts", "sizes", "x", "T", 5, None, True])
        return {**value, key: _damaged_value(rng, value.get(key, {"x": {"strides": [1, 2]}}))}
    if isinstance(value, list) and value and rng.random() < 0.6:
        return [*value[:-1], _damaged_value(rng, value[-1])]
    return _damaged_text(rng, value) if isinstance(value, str) and rng.random() < 0.7 else rng.choice(_VALUES)


def damaged_spec(rng):
    """A file's bytes or text, or a document, and size overrides."""
    kind, document = rng.randrange(10), rng.choice(_DOCUMENTS)
    if kind < 5:
        return _random_program(rng), None
    if kind < 7:
        return _damaged_value(rng, document), _damaged_value(rng, {"T": 4}) if rng.random() < 0.1 else None
    text = _damaged_text(rng, rng.choice([rng.choice(_TEXTS)] * 3 + [json.dumps(document), yaml.safe_dump(document)]))
    data = text.encode(rng.choice(["utf-8", "utf-8", "utf-16", "utf-16-be", "latin-1"]), errors="replace")
    return rng.choice([text, data, data, data[: rng.randrange(len(data))]]), None
