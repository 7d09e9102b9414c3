"""A fleet whose workers run a scripted search on sample specs."""

import json

import harness.fleet
from tests.service import samples


class Fleet(harness.fleet.Fleet):
    def worker(self, *options):
        """One that runs `scripted.tune`."""
        return self.start("-m", "tests.service.scripted", "worker", *options)

    def tune(self, request, *options):
        return self.start("-m", "tests.service.scripted", "tune", "--request", json.dumps(request), *options)

    def release(self):
        (self.folder / "release").touch()

    def submit(self, name="sum", document=None, **options):
        return super().submit(document or samples.spec(name), **{"trials": 6, **options})

    def midway(self, job_id):
        return self.wait(job_id, lambda job: job["state"] == "running" and job["trials_done"] >= 3)

    def owner(self, job):
        return next(process for process in self.processes if f'"worker": "{job["worker"]}"' in process.output)
