"""From a pretrained model to a file of tuned schedules: record, tune, bundle, and generate with the bundle.

    pip install torch transformers
    python examples/distilgpt2.py [FOLDER]

It downloads distilbert/distilgpt2, about 350 MB. With no GPU the kernels run in the emulator, and the tuning is an
estimate. The folder gets the specs, the tuning database and the bundle.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import warptune

MODEL, TAG = "distilbert/distilgpt2", "distilgpt2"
PROMPT = "The fastest way to move data is"


def generate(model, tokens: torch.Tensor, count: int) -> torch.Tensor:
    """Greedy, and with no key-value cache, so that one graph with a dynamic length serves every step."""
    with torch.no_grad():
        for _ in range(count):
            torch._dynamo.mark_dynamic(tokens, 1)
            logits = model(tokens, use_cache=False).logits
            tokens = torch.cat([tokens, logits[:, -1].argmax(-1, keepdim=True)], 1)
    return tokens


def command(*words: object) -> None:
    print("$ warptune", *words, flush=True)
    subprocess.run([sys.executable, "-m", "warptune_cli", *map(str, words)], check=True)


def main(folder: Path, count: int, trials: int) -> int:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL).to(device).eval()
    prompt = tokenizer(PROMPT, return_tensors="pt").input_ids.to(device)
    # So short a prompt has no region that `auto` would take.
    options = {"warptune.regions": "all", "warptune.emulate": device == "cpu"}

    with warptune.record(folder / "ops") as seen:
        generate(torch.compile(model, backend="warptune", options=options), prompt, 1)
    print(seen)

    database, bundle = f"--db=sqlite:///{folder / 'tuning.db'}", folder / "kernels.json"
    command("tune", folder / "ops", "--tag", TAG, "--trials", trials, database)
    command("bundle", "--tag", TAG, "-o", bundle, database)

    shipped = torch.compile(model, backend="warptune", options=options | {"warptune.source": bundle})
    ours, eager = (generate(each, prompt, count) for each in (shipped, model))
    print(f"warptune: {tokenizer.decode(ours[0])!r}\neager:    {tokenizer.decode(eager[0])!r}")
    print("The tokens are the same." if torch.equal(ours, eager) else "The tokens differ.")
    return int(not torch.equal(ours, eager))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, help="a temporary one by default")
    parser.add_argument("--tokens", type=int, default=12, help="to generate")
    parser.add_argument("--trials", type=int, default=8, help="candidates for each op")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main((arguments.folder or Path(scratch)).absolute(), arguments.tokens, arguments.trials))
