import json
import sqlite3
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import warptune_migrations
from tests.service.fleet import Fleet
from tests.service.samples import finish
from warptune.wire import JobRequest, LookupRequest, PruneRequest
from warptune_service.errors import Refusal, Unavailable
from warptune_service.service import Service, migrate
from warptune_service.settings import load_settings
from warptune_service.store import tables
from warptune_service.store.database import describe

FIRST_VERSION = Path(__file__).with_name("first_version.sql")


def differences(service):
    def ours(name, kind, _):
        return kind != "table" or name in tables.metadata.tables  # DBOS keeps its tables beside ours

    with service.db.read() as connection:
        options = {"include_name": ours, "compare_server_default": True}
        return compare_metadata(MigrationContext.configure(connection, opts=options), tables.metadata)


def test_the_revisions_match_the_models(service):
    service.queue()
    assert differences(service) == []
    assert warptune_migrations.revisions()[0] == warptune_migrations.HEAD
    with service.db.read() as connection:  # Alembic does not compare the conditions of partial indexes
        for table in (tables.jobs, tables.results):
            option = f"{connection.dialect.name}_where"
            indexes = sa.inspect(connection).get_indexes(table.name)
            partial = {index["name"] for index in indexes if option in index.get("dialect_options", {})}
            assert partial == {index.name for index in table.indexes if index.dialect_kwargs.get(option) is not None}


MIGRATE_ON_A_SIGNAL = """
import os, time, alembic.command, warptune_service.job_queue
from warptune_service.settings import load_settings
from warptune_service.service import migrate
print("ready", flush=True)
while not os.path.exists(os.environ["WARPTUNE_HOME"] + "/release"):
    time.sleep(0.002)
migrate(load_settings())
"""


def test_processes_that_start_at_once_migrate_safely(url, tmp_path):
    with Fleet(tmp_path, db=url) as fleet:
        processes = [fleet.start("-c", MIGRATE_ON_A_SIGNAL) for _ in range(3)]
        for process in processes:
            process.says("ready")
        fleet.release()
        assert [process.wait() for process in processes] == [0, 0, 0]
    with Service(load_settings(db=url)) as service:
        assert differences(service) == []


def test_a_failed_migration_leaves_nothing_behind(url):
    settings = load_settings(db=url)
    engine = sa.create_engine(settings.url, poolclass=sa.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE trials (someone_elses INTEGER)")
    with pytest.raises(Refusal, match="already exists"):
        Service(settings)
    assert sa.inspect(engine).get_table_names() == ["trials"]


def test_a_database_from_a_newer_release_is_refused_untouched(url, tmp_path):
    settings = load_settings(db=url)
    engine = sa.create_engine(settings.url, poolclass=sa.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE alembic_version (version_num TEXT)")
        connection.exec_driver_sql("INSERT INTO alembic_version VALUES ('9999')")

    def contents():
        inspector = sa.inspect(engine)
        return inspector.get_schema_names(), inspector.get_table_names(), [p.read_bytes() for p in tmp_path.iterdir()]

    before = contents()
    for use in (Service, migrate, describe):
        with pytest.raises(Refusal, match=r"9999.*newer release"):
            use(settings)
    assert contents() == before


def test_a_database_of_the_first_version_still_works(sqlite_url, tmp_path):
    connection = sqlite3.connect(tmp_path / "warptune.db")
    connection.executescript(FIRST_VERSION.read_text())
    connection.close()
    with Service(load_settings(db=sqlite_url)) as service:
        assert differences(service) == []
        assert [job.state for job in service.jobs().items] == ["queued", "cancelled", "done"]
        done = service.jobs(state="done").items[0]
        assert len(service.trials(done.id).items) == done.trials_done > 0
        document = service.op(done.op).spec
        found = service.lookup(LookupRequest(spec=document))
        assert found.op == done.op and [result.evidence for result in found.results] == ["estimated", "estimated"]
        assert [token.scope for token in service.tokens()] == ["read"]
        assert service.submit(JobRequest(spec=document, seed=5))[1]
    with Fleet(tmp_path) as fleet:  # the job that it left in the queue is not stranded
        fleet.worker().says("job done")


def restore(url):
    """The database that the release with schema 0001 wrote."""
    address = load_settings(db=url).url
    script = (Path(__file__).parent / "released" / f"0001.{address.get_backend_name()}.sql").read_text()
    engine = sa.create_engine(address, poolclass=sa.NullPool)
    with engine.begin() as connection:
        driver = connection.connection.driver_connection
        getattr(driver, "executescript", driver.execute)(script)
    return engine


def test_schema_0001_upgrades_whole_and_gains_its_names(url):
    def contents(tables):
        with engine.connect() as connection:
            rows = {name: connection.exec_driver_sql(f"SELECT * FROM {name}").mappings().all() for name in tables}
        return {name: [dict(row) for row in found] for name, found in rows.items()}

    engine = restore(url)
    before = contents(["ops", "jobs", "trials", "results", "tokens"])
    replies = [json.loads(row.pop("reply")) for row in before["results"]]
    with Service(load_settings(db=url, db_timeout_seconds=30)) as service:
        assert differences(service) == [] and contents(before) == before
        queued, long, norm = service.ops().items
        assert (queued.names, norm.names) == (["queued"], ["norm", "llama_norm"])
        first, second = (service.op(norm.op, name) for name in norm.names)
        assert (first.spec["scalars"], first.shape) == ({"eps": 0.5}, "f32[T, 64]")
        assert (second.spec["scalars"], second.shape) == ({"eps": 0.125}, "f32[rows, 64]")
        for reply in replies:  # the wire form is what the dropped column held
            [found] = service.job(reply["job"]).results
            assert found.model_dump(mode="json").items() >= reply.items()
        document = service.op(long.op, long.names[0]).spec
        assert len(document["name"]) == 3000 and service.submit(JobRequest(spec=document, tags=["new"]))[1]
        assert service.prune(PruneRequest(older_than="0")).jobs == 4
        assert [found.evidence for found in service.history(norm.op).items] == ["measured", "estimated"]
        finish(service, first.spec, mode="measure", microseconds=1.0)
        assert [found.time_us for found in service.best(norm.op).results] == [1.0]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"db": "jobs.db"}, "sqlite:///PATH"),
        ({"db": "mysql://u:hunter2@db/x"}, "mysql databases are not supported"),
        ({"db": "postgresql://u:hunter2@db:port/x"}, "cannot be read"),
        ({"db": "postgresql://u:a@hunter2@db/x"}, "%40"),
        ({"db": "sqlite://"}, "must be a file"),
        ({"port": 70000}, "port: .*65535"),
        ({"heartbeat_seconds": 10}, "three times"),
    ],
)
def test_a_bad_setting_names_the_cause_and_no_password(settings, words):
    with pytest.raises(Refusal, match=words) as caught:
        _ = load_settings(**settings).url
    assert caught.value.status == 422 and "hunter2" not in str(caught.value)


def test_settings_come_from_the_environment_unless_given(monkeypatch):
    monkeypatch.setenv("WARPTUNE_PORT", "many")
    assert load_settings(port=5).port == 5
    with pytest.raises(Refusal, match="WARPTUNE_PORT"):
        load_settings(port=None)


def test_an_unusable_database_is_named_and_left_as_it_is(tmp_path, postgres):
    (tmp_path / "notes").write_text("not a database, and precious\n" * 100)
    wrong_password = postgres.new_database().replace("s3cret", "guess")
    for url, words in [
        (f"sqlite:///{tmp_path}/notes", "not a database"),
        (f"sqlite:///{tmp_path}/notes/below.db", "cannot make"),
        (wrong_password, "password authentication failed"),
    ]:
        with pytest.raises(Unavailable, match=words) as caught:
            Service(load_settings(db=url))
        assert "guess" not in str(caught.value)
    assert (tmp_path / "notes").read_text().count("precious") == 100


def test_describing_a_database_does_not_make_it(sqlite_url, tmp_path):
    assert "first use" in describe(load_settings(db=sqlite_url))
    assert list(tmp_path.iterdir()) == []
