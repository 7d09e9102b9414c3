"""Jobs with real schedules and made-up times, written as a worker would write them."""

from dataclasses import replace

from tests.service import samples
from tests.tuner.scripted import Scripted, task_of
from warptune_compiler.backend import GENERATOR
from warptune_compiler.core.targets import TARGETS
from warptune_service.store import results
from warptune_tuner.records import Budget
from warptune_tuner.tuning import tune


def spec(name="norm", width=1024):
    program = "v = f32(x)\ny = bf16(v * rsqrt(mean(v * v, -1, keepdims=True) + eps))\n"
    inputs, sizes = {"x": f"bf16[T, {width}]"}, {"T": [64, 8192]}
    return {
        "name": name,
        "inputs": inputs,
        "scalars": {"eps": 0.5},
        "sizes": sizes,
        "program": program,
        "outputs": ["y"],
    }


def tuned(service, document, mode="measure", target="h100-sxm", trials=2, seed=0, **script):
    job, ledger = samples.start(service, document, mode=mode, target=target, trials=trials, seed=seed)
    evaluator = Scripted(evidence="measured" if mode == "measure" else "estimated", **script)
    evaluator.target, task = TARGETS[target], task_of(document)
    for sizes in task.op.combinations:
        tune(replace(task, sizes=sizes), evaluator, ledger, Budget(trials, seed=seed, early_stop=False))
    ledger.end(None)
    return service.job(job.id)


def make_stale(service, job):
    with service.db.write() as connection:
        rows = results.of_jobs(connection, [job.id])
        results.set_stale(connection, rows, {row.seq: True for row in rows}, GENERATOR)
