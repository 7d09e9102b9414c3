"""The words of the language, as NumPy and PyTorch users spell them."""

from __future__ import annotations

import math
import re
import unicodedata

from ..core.dtypes import DType
from ..core.scalar import SCALAR_FUNCTIONS
from ..language.faults import Fault, quote, suggest_spelling
from .dialects import MODULES, Dialect

CONSTANTS = {"inf": math.inf, "nan": math.nan, "pi": math.pi}
MODULE_CONSTANTS = {**CONSTANTS, "e": math.e, "newaxis": None}

_DTYPES = {name: dtype for dtype in DType for name in dtype.names}
TORCH_DTYPES = {"float": DType.F32, "int": DType.I32}

NUMPY_CODES = {
    f"{dtype.numpy_name[0]}{dtype.itemsize}": dtype.value
    for dtype in DType
    if re.fullmatch(r"(u?int|float)\d+", dtype.numpy_name)
}
# Our names that are also NumPy's codes, with what they mean there.
NUMPY_CLASHES = {"i8": "int64", "u8": "uint64", "f16": "float128"}

SYNONYMS = {
    **{name: row.name for row in SCALAR_FUNCTIONS.values() for name in row.names[1:]},
    **{"amax": "max", "amin": "min", "clamp": "clip", "cat": "concatenate", "concat": "concatenate"},
    **{"take_along_dim": "take_along_axis", "unsqueeze": "expand_dims", "view": "reshape", "ravel": "flatten"},
    **{"to": "astype", "type": "astype", "clone": "copy"},
    **{"sgn": "sign", "around": "rint", "radians": "deg2rad", "degrees": "rad2deg", "multigammaln": "mvlgamma"},
    **{"log_sigmoid": "logsigmoid", "log_expit": "logsigmoid", "swish": "silu"},
}

# A variable that holds a dtype can be called, as in `t = x.dtype; y = t(v)`, and then hides any function but these.
# Never add to them: a new function must not change what a spec means.
_FIRST_FUNCTIONS = (
    "abs add all any arange argmax argmin astype ceil clip concatenate contiguous cos div erf exp exp2 expand_dims "
    "expm1 flatten floor gelu isfinite isinf isnan len log log1p log2 log_softmax logical_and logical_not "
    "logical_or logical_xor logsumexp masked_fill max maximum mean min minimum mod mul neg permute pow prod "
    "reciprocal relu reshape rint rsqrt sigmoid sign silu sin size softmax sqrt square squeeze stack std sub sum "
    "swapaxes take_along_axis tanh transpose type_as var where "
)
FIRST_FUNCTIONS = frozenset(_FIRST_FUNCTIONS.split())

_REFUSED = {
    "matmul": ("matmul mm bmm dot einsum tensordot inner linear addmm mv", "a short one is sum(a[:, :, None] * b, 1)"),
    "scan": ("scan cummax cummin logcumsumexp accumulate", "the scans are cumsum and cumprod"),
    "sort": ("sort argsort median partition argpartition kthvalue quantile unique", "topk sorts up to 64"),
    "scatter": (
        "scatter scatter_ scatter_add scatter_add_ index_add index_add_ index_put index_put_ index_copy_ "
        "put put_along_axis at",
        "to replace elements, write x[index] = value",
    ),
    "random numbers": (
        "random rand randn randint rand_like randn_like normal uniform_ bernoulli dropout multinomial default_rng",
        "a kernel keeps no generator; build them from uniform(seed, counter), as in uniform(seed, arange(N)) < p",
    ),
    "complex numbers": ("complex complex32 complex64 complex128 cfloat cdouble c64 c128 real imag conj fft polar", ""),
    "control flow": ("", "choose between values with where(condition, a, b), and combine conditions with & | ~"),
}
_FAMILIES = {name: family for family, (names, _) in _REFUSED.items() for name in names.split()}


def refusal(family: str, word: str = "") -> Fault:
    detail = f" ({word})" if word and word != family else ""
    verb = "are" if family.endswith("s") else "is"
    hint = _REFUSED[family][1] or "an op is made of elementwise functions, reductions, views and gathers"
    return Fault(f"{family}{detail} {verb} not supported", hint)


def refuse_by_name(word: str) -> None:
    if word in _FAMILIES:
        raise refusal(_FAMILIES[word], word)


def find_dtype(name: str, module: str = "") -> DType | None:
    return _DTYPES.get(name.lower()) or (TORCH_DTYPES.get(name) if MODULES.get(module) is Dialect.TORCH else None)


def parse_dtype(text: str) -> DType:
    module, _, name = text.strip().rpartition(".")
    dtype = find_dtype(name, module) if not module or module in MODULES else None
    if dtype is not None:
        return dtype
    refuse_by_name(name.lower())
    if name.lower() in TORCH_DTYPES:
        letter = name[0].lower()
        raise Fault(f"{name} has 32 bits in PyTorch and 64 in NumPy", f"write {letter}32 or {letter}64")
    if name in NUMPY_CODES:
        raise Fault(f"unknown dtype {quote(text)}", f"NumPy's code {name} counts bytes; write {NUMPY_CODES[name]}")
    known = f"the dtypes are {', '.join(dtype.value for dtype in DType)}"
    raise Fault(f"unknown dtype {quote(text)}", f"{suggest_spelling(name, _DTYPES)} {known}".strip())


def identifier(name: str) -> str:
    """The form in which Python's parser hands over a name: a micro sign becomes a mu."""
    return unicodedata.normalize("NFKC", name)
