"""The main job on a GPU: a REST submission, a GPU worker, a measured result, a lookup, a call on PyTorch tensors."""

import pytest

import warptune
from harness.fleet import until
from tests.sdk.specs import EXAMPLES
from tests.service.fleet import Fleet

pytestmark = pytest.mark.gpu


def test_a_posted_spec_is_measured_looked_up_and_called(tmp_path):
    path, sizes = EXAMPLES / "rmsnorm.yaml", {"T": [1, 2048]}
    with Fleet(tmp_path) as fleet:
        server = fleet.serve(workers=True)
        body = {"spec": path.read_text(), "sizes": sizes, "mode": "measure", "trials": 8}
        body["target"] = warptune.compile(path).target
        import torch  # while the worker starts

        until(lambda: fleet.get("/v1/workers")["items"], 60)
        reply = fleet.http.post("/v1/jobs", json=body)
        assert reply.status_code == 202, reply.text
        with warptune.Client(server.url) as client:
            job = client.job(reply.json()["id"]).wait(timeout=90)
            outcomes = [trial["outcome"] for trial in job.trials()]
            rmsnorm = client.lookup(warptune.Spec.load(path, sizes), strict=True, require="measured")

    assert job.mode == "measure" and set(outcomes) == {"ok"}
    assert [result.sizes for result in rmsnorm.results] == [{"T": 1}, {"T": 2048}]
    assert all(0 < result.time_us < 1000 and not result.stale for result in rmsnorm.results)
    g = torch.randn(4096, device="cuda").bfloat16()
    for rows in (0, 1, 3, 70, 2048):
        x = torch.randn(rows, 4096, device="cuda").bfloat16()
        y, r = rmsnorm(x, g, eps=1e-5)
        scale = torch.rsqrt(x.double().square().mean(-1, keepdim=True) + 1e-5)
        torch.testing.assert_close(r, scale.float())
        torch.testing.assert_close(y, (x * scale).bfloat16() * g, atol=1e-3, rtol=0.02)
