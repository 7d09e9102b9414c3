"""The main job on specs from real models, and on specs that once stalled it: REST, a worker, a lookup, a call."""

import time
import zlib
from pathlib import Path

import numpy as np
import yaml

import warptune
from harness.fleet import ROOT
from tests.language import oracle
from tests.language.data import random_array
from tests.language.programs import dtype_of, shape_of

FOLDERS = (ROOT / "benchmarks/graphs", Path(__file__).with_name("hard_specs"))
PATHS = {path.stem: path for folder in FOLDERS for path in sorted(folder.glob("*.yaml"))}
MAY_BE_REFUSED = {"planner_hang", "slow_to_emulate"}
REFUSAL_SECONDS = 20

# The sizes of the call, where the real ones are too many for the oracle. Most rows keep their lengths.
SMALLER = {
    "adaln_backward": {"B": 2, "S": 19},
    "cast_transpose_fp8": {"T": 144},
    "delta_rule_step": {"B": 1, "A": 3},
    "gpt2_layernorm_backward_bias": {"B": 2, "S": 35},
    "groupnorm_channels_last": {"N": 2, "S": 300},
    "image_to_planes": {"N": 2},
    "int4_pack": {"T": 21},
    "llama_loss_forward": {"S": 40, "V": 4096},
    "llama_rmsnorm_backward": {"S": 19},
    "mixtral_combine_backward": {"T": 37},
    "pixel_shuffle": {"N": 1, "C": 3},
    "resnet_batchnorm_backward": {"N": 3, "P": 9},
    "rmsnorm_backward_odd": {"T": 37},
    "unit_vectors": {"N": 70_001},
    "vit_patches_layernorm": {"B": 2},
    "index_overflow": {"A": 1024, "B": 768},
    "planner_hang": {"A": 2, "B": 3, "C": 4, "D": 5, "E": 6, "F": 7, "G": 3, "H": 3},
    "rank_seven": {"A": 6},
    "slow_to_emulate": {"N": 1024},
}
SMALLER_LITERALS = {
    "heads_literal": {"[8, 4096,": "[2, 40,", "(8,4096,": "(2,40,"},
    "pixel_shuffle_literal": {"[16, 256,": "[1, 4,", "(16,64,": "(1,1,"},
}


def tuned(fleet, name, mode, **options):
    """The kernel that a lookup gives, or None after a quick refusal of a spec that may be refused."""
    began = time.monotonic()
    reply = fleet.http.post("/v1/jobs", json={"spec": PATHS[name].read_text(), "mode": mode, **options})
    job = fleet.wait(reply.json()["id"], seconds=600) if reply.is_success else {"state": reply.text}
    if job["state"] != "done":
        assert name in MAY_BE_REFUSED and (reply.status_code == 422 or job["state"] == "failed"), job
        assert "limit" in (job.get("error") or reply.text)
        assert time.monotonic() - began < REFUSAL_SECONDS
        return None
    with warptune.Client(str(fleet.http.base_url), timeout=60) as client:
        return client.lookup(PATHS[name], strict=True, require=f"{mode}d")


def check_against_numpy(name, kernel, run):
    """A fixed size is part of the op, so at another the stored schedule is compiled anew."""
    text = PATHS[name].read_text()
    for real, small in SMALLER_LITERALS.get(name, {}).items():
        text = text.replace(real, small)
    document = yaml.safe_load(text)
    listed = document.get("sizes", {})
    sizes = listed | SMALLER.get(name, {})
    spec = warptune.Spec(document, {size: sizes[size] for size in listed if not isinstance(listed[size], list)})
    if spec.key != kernel.spec.key:
        kernel = warptune.compile(spec, kernel.results[-1].schedule)
    rng, telling = np.random.default_rng(zlib.crc32(name.encode())), 0
    for data_set in ("normal", "positive"):
        types = document["inputs"].values()
        inputs = [random_array(rng, dtype_of(text), shape_of(text, sizes), data_set) for text in types]
        allowed = oracle.expected(document, sizes, inputs)
        oracle.assert_allowed(document["outputs"], run(kernel, inputs), allowed)
        telling = np.maximum(telling, [(interval.sharp() & ~interval.nan).mean() for interval in allowed])
    assert min(telling) > 0.5, f"the oracle would not notice a wrong output: {telling}"
