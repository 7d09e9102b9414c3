-- A database as the first release left it: a finished, a cancelled and a queued job, and a token. Never regenerate it.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('2111b148-277b-4541-ac48-9fb620e9b8bd','1',1798211206000,1798211206000,'warptune');
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE jobs (
	seq INTEGER NOT NULL,
	id TEXT NOT NULL,
	fingerprint TEXT NOT NULL,
	op TEXT NOT NULL,
	name TEXT NOT NULL,
	size_names JSON NOT NULL,
	combinations JSON NOT NULL,
	target TEXT NOT NULL,
	mode TEXT NOT NULL,
	trials INTEGER NOT NULL,
	seconds DOUBLE,
	priority INTEGER NOT NULL,
	seed BIGINT NOT NULL,
	sampler TEXT NOT NULL,
	state TEXT NOT NULL,
	workflow TEXT,
	worker TEXT,
	epoch INTEGER NOT NULL,
	attempts INTEGER NOT NULL,
	trials_done INTEGER NOT NULL,
	error TEXT,
	created_at DOUBLE NOT NULL,
	started_at DOUBLE,
	ended_at DOUBLE,
	spec JSON NOT NULL,
	CONSTRAINT pk_jobs PRIMARY KEY (seq),
	CONSTRAINT fk_jobs_op FOREIGN KEY(op) REFERENCES ops ("key"),
	CONSTRAINT uq_jobs_id UNIQUE (id)
);
INSERT INTO "jobs" VALUES(1,'a59f2727d5d240d58a4c7f0f0607d844','b8a6511412fbe6f469b6d151d95cf1d6135c37f3acba57d5fb0a860a0ad6a944','ab6ba2baa0ffeab454d7203ca233cbc1','sum','["T"]','[[1], [8]]','h100-sxm','estimate',2,NULL,100,0,'gp','done','b9d214bbdcaf4dc583aa92daa25f9736','41db012d02204076',3,1,4,NULL,1.79821120361700201037e+09,1.79821120779300022123e+09,1.79821121030801391602e+09,'{"name": "sum", "inputs": {"x": "f32[T, 64]"}, "sizes": {"T": [1, 8]}, "program": "y = sum(x, -1)\n", "outputs": ["y"]}');
INSERT INTO "jobs" VALUES(2,'e593c60a626245efb2d504c6efec8e1a','17c69ba2bb0da8e81d71a120ce5cf96abe3e79682e858f98fff916e11a10ac99','ab6ba2baa0ffeab454d7203ca233cbc1','sum','["T"]','[[8]]','h100-sxm','estimate',6,NULL,100,1,'gp','cancelled','2569f6386e014217ab668118c5f88f52',NULL,2,0,0,NULL,1.79821121039801549911e+09,NULL,1.79821121040501594547e+09,'{"name": "sum", "inputs": {"x": "f32[T, 64]"}, "sizes": {"T": [8]}, "program": "y = sum(x, -1)\n", "outputs": ["y"]}');
INSERT INTO "jobs" VALUES(3,'1d8e7d383597448c9612dca16809b4c5','29d72afcc3eb3d581aba45645ba0f59df14d812ec4f3334c21d00b14478e9cb5','ab6ba2baa0ffeab454d7203ca233cbc1','sum','["T"]','[[8]]','h100-sxm','estimate',6,NULL,100,2,'gp','queued','7517bc824a0146a999ba6600597b9411',NULL,1,0,0,NULL,1.79821121041599965096e+09,NULL,NULL,'{"name": "sum", "inputs": {"x": "f32[T, 64]"}, "sizes": {"T": [8]}, "program": "y = sum(x, -1)\n", "outputs": ["y"]}');
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
INSERT INTO "operation_outputs" VALUES('b9d214bbdcaf4dc583aa92daa25f9736',1,'warptune.run_job.step','gAROLg==',NULL,NULL,1798211207776,1798211210309,'py_pickle','warptune',1798211210000);
CREATE TABLE ops (
	seq INTEGER NOT NULL,
	"key" TEXT NOT NULL,
	name TEXT NOT NULL,
	size_names JSON NOT NULL,
	shape TEXT NOT NULL,
	created_at DOUBLE NOT NULL,
	spec JSON NOT NULL,
	CONSTRAINT pk_ops PRIMARY KEY (seq),
	CONSTRAINT uq_ops_key UNIQUE ("key")
);
INSERT INTO "ops" VALUES(1,'ab6ba2baa0ffeab454d7203ca233cbc1','sum','["T"]','f32[T, 64]',1.79821120361100721357e+09,'{"name": "sum", "inputs": {"x": "f32[T, 64]"}, "sizes": {"T": [1, 8]}, "program": "y = sum(x, -1)\n", "outputs": ["y"]}');
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
INSERT INTO "queues" VALUES('968C1D34AE97846C57998CB85151B945','estimate',NULL,1,NULL,NULL,1,0,0.25,1798211206000,1798211206530,'warptune',NULL,NULL,NULL,NULL);
CREATE TABLE results (
	seq INTEGER NOT NULL,
	job TEXT NOT NULL,
	op TEXT NOT NULL,
	target TEXT NOT NULL,
	sizes TEXT NOT NULL,
	standing TEXT NOT NULL,
	stale BOOLEAN NOT NULL,
	stale_for TEXT NOT NULL,
	structure TEXT NOT NULL,
	evidence TEXT NOT NULL,
	strategy TEXT NOT NULL,
	time_us DOUBLE,
	estimate_us DOUBLE,
	default_us DOUBLE,
	copy_us DOUBLE,
	least_bytes BIGINT NOT NULL,
	created_at DOUBLE NOT NULL,
	reply TEXT NOT NULL,
	record JSON NOT NULL,
	CONSTRAINT pk_results PRIMARY KEY (seq),
	CONSTRAINT fk_results_job FOREIGN KEY(job) REFERENCES jobs (id),
	CONSTRAINT fk_results_op FOREIGN KEY(op) REFERENCES ops ("key"),
	CONSTRAINT uq_results_job_sizes UNIQUE (job, sizes)
);
INSERT INTO "results" VALUES(1,'a59f2727d5d240d58a4c7f0f0607d844','ab6ba2baa0ffeab454d7203ca233cbc1','h100-sxm','1','best',0,'1+19ac9f3c3d65','1-9521d6707a82aa5f','estimated','short_rows',NULL,1.0,1.0,0.843,260,1.79821121021000599861e+09,'{"target":"h100-sxm","size_values":[1],"schedule":{"format":1,"plan":{"inline":true,"fuse":true,"columns":true},"kernels":[{"strategy":"short_rows","bind":"all","down":2,"evict":"none","lanes":16,"min_blocks":0,"overlap":true,"peel":true,"prefetch":true,"rows":1,"tiles":1,"unroll":0,"vector":4}]},"evidence":"estimated","generator":"1+19ac9f3c3d65","time_us":null,"estimate_us":1.0,"spread_us":null,"default_us":1.0,"copy_us":0.843,"least_bytes":260,"source_hash":"2c3efe8209f678664e4ac40b1d6d929596b5d169723e185919784e9631f0d951","device":null,"driver":null,"compiler":"13.5.79","checked":["x[1, 64]"],"kernels":[{"blocks":1,"threads":32,"registers":14,"shared_bytes":0,"local_bytes":0,"occupancy":0.5}],"trials":2,"seconds":2.4047637249996114,"stop":"trials","job":"a59f2727d5d240d58a4c7f0f0607d844","created_at":"2026-12-25T15:06:50.210006Z"}','{"format": 1, "op": "ab6ba2baa0ffeab454d7203ca233cbc1", "target": "h100-sxm", "sizes": [1], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "evidence": "estimated", "generator": "1+19ac9f3c3d65", "source_hash": "2c3efe8209f678664e4ac40b1d6d929596b5d169723e185919784e9631f0d951", "time_us": null, "estimate_us": 1.0, "spread_us": null, "default_us": 1.0, "copy_us": 0.843, "least_bytes": 260, "device": null, "driver": null, "compiler": "13.5.79", "checked": ["x[1, 64]"], "kernels": [{"blocks": 1, "threads": 32, "registers": 14, "shared_bytes": 0, "local_bytes": 0, "occupancy": 0.5}], "structure": "1-9521d6707a82aa5f", "extents": [1, 64, 1], "rival_hash": null, "trials": 2, "seconds": 2.4047637249996114, "stop": "trials"}');
INSERT INTO "results" VALUES(2,'a59f2727d5d240d58a4c7f0f0607d844','ab6ba2baa0ffeab454d7203ca233cbc1','h100-sxm','8','best',0,'1+19ac9f3c3d65','1-9521d6707a82aa5f','estimated','short_rows',NULL,0.972,0.972,0.843,2080,1.79821121030600214007e+09,'{"target":"h100-sxm","size_values":[8],"schedule":{"format":1,"plan":{"inline":true,"fuse":true,"columns":true},"kernels":[{"strategy":"short_rows","bind":"all","down":2,"evict":"none","lanes":16,"min_blocks":0,"overlap":true,"peel":true,"prefetch":true,"rows":1,"tiles":1,"unroll":0,"vector":4}]},"evidence":"estimated","generator":"1+19ac9f3c3d65","time_us":null,"estimate_us":0.972,"spread_us":null,"default_us":0.972,"copy_us":0.843,"least_bytes":2080,"source_hash":"2c3efe8209f678664e4ac40b1d6d929596b5d169723e185919784e9631f0d951","device":null,"driver":null,"compiler":"13.5.79","checked":["x[8, 64]"],"kernels":[{"blocks":4,"threads":32,"registers":14,"shared_bytes":0,"local_bytes":0,"occupancy":0.5}],"trials":2,"seconds":0.08936348099996394,"stop":"trials","job":"a59f2727d5d240d58a4c7f0f0607d844","created_at":"2026-12-25T15:06:50.306002Z"}','{"format": 1, "op": "ab6ba2baa0ffeab454d7203ca233cbc1", "target": "h100-sxm", "sizes": [8], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "evidence": "estimated", "generator": "1+19ac9f3c3d65", "source_hash": "2c3efe8209f678664e4ac40b1d6d929596b5d169723e185919784e9631f0d951", "time_us": null, "estimate_us": 0.972, "spread_us": null, "default_us": 0.972, "copy_us": 0.843, "least_bytes": 2080, "device": null, "driver": null, "compiler": "13.5.79", "checked": ["x[8, 64]"], "kernels": [{"blocks": 4, "threads": 32, "registers": 14, "shared_bytes": 0, "local_bytes": 0, "occupancy": 0.5}], "structure": "1-9521d6707a82aa5f", "extents": [8, 64, 8], "rival_hash": null, "trials": 2, "seconds": 0.08936348099996394, "stop": "trials"}');
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE targets (
	name TEXT NOT NULL,
	profile JSON NOT NULL,
	CONSTRAINT pk_targets PRIMARY KEY (name)
);
CREATE TABLE tokens (
	id TEXT NOT NULL,
	digest TEXT NOT NULL,
	name TEXT NOT NULL,
	scope TEXT NOT NULL,
	created_at DOUBLE NOT NULL,
	revoked_at DOUBLE,
	CONSTRAINT pk_tokens PRIMARY KEY (id),
	CONSTRAINT uq_tokens_digest UNIQUE (digest)
);
INSERT INTO "tokens" VALUES('fd19812ad22c','a8ae2f56262ac3a5a5e6c17ecdfd9d958f4d912505749c70015f0e2ceb66bc6b','ci','read',1.7982112109809935093e+09,NULL);
CREATE TABLE trials (
	job TEXT NOT NULL,
	number INTEGER NOT NULL,
	sizes TEXT NOT NULL,
	reused BOOLEAN NOT NULL,
	outcome TEXT NOT NULL,
	strategy TEXT NOT NULL,
	time_us DOUBLE,
	estimate_us DOUBLE,
	worker TEXT NOT NULL,
	created_at DOUBLE NOT NULL,
	record JSON NOT NULL,
	CONSTRAINT pk_trials PRIMARY KEY (job, number),
	CONSTRAINT fk_trials_job FOREIGN KEY(job) REFERENCES jobs (id)
);
INSERT INTO "trials" VALUES('a59f2727d5d240d58a4c7f0f0607d844',0,'1',0,'ok','short_rows',NULL,1.0,'41db012d02204076',1.79821120822301197053e+09,'{"format": 1, "sizes": [1], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "outcome": "ok", "source_hash": "2c3efe8209f678664e4ac40b1d6d929596b5d169723e185919784e9631f0d951", "generator": "1+19ac9f3c3d65", "time_us": null, "estimate_us": 1.0, "error": null, "origin": "default", "kernel": 0, "stream": "gp:0", "reused": false, "seconds": 0.42, "kernels": [{"blocks": 1, "threads": 32, "registers": 14, "shared_bytes": 0, "local_bytes": 0, "occupancy": 0.5}]}');
INSERT INTO "trials" VALUES('a59f2727d5d240d58a4c7f0f0607d844',1,'1',0,'ok','held_row',NULL,1.02,'41db012d02204076',1.79821120833300948137e+09,'{"format": 1, "sizes": [1], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "held_row", "ahead": 0, "bind": "all", "down": 1, "evict": "none", "hold": "input", "lanes": 32, "min_blocks": 0, "online": false, "overlap": true, "peel": true, "prefetch": false, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "outcome": "ok", "source_hash": "8e41732250a505275c1ff4a30795016d86ba51feaf83390ecb717259ff9ae48d", "generator": "1+19ac9f3c3d65", "time_us": null, "estimate_us": 1.02, "error": null, "origin": "start", "kernel": 0, "stream": "gp:0", "reused": false, "seconds": 0.531, "kernels": [{"blocks": 1, "threads": 32, "registers": 12, "shared_bytes": 0, "local_bytes": 0, "occupancy": 0.5}]}');
INSERT INTO "trials" VALUES('a59f2727d5d240d58a4c7f0f0607d844',2,'8',0,'ok','short_rows',NULL,0.972,'41db012d02204076',1.79821121025398063652e+09,'{"format": 1, "sizes": [8], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "outcome": "ok", "source_hash": "2c3efe8209f678664e4ac40b1d6d929596b5d169723e185919784e9631f0d951", "generator": "1+19ac9f3c3d65", "time_us": null, "estimate_us": 0.972, "error": null, "origin": "default", "kernel": 0, "stream": "gp:0", "reused": false, "seconds": 0.038, "kernels": [{"blocks": 4, "threads": 32, "registers": 14, "shared_bytes": 0, "local_bytes": 0, "occupancy": 0.5}]}');
INSERT INTO "trials" VALUES('a59f2727d5d240d58a4c7f0f0607d844',3,'8',0,'ok','held_row',NULL,1.02,'41db012d02204076',1.7982112102590098381e+09,'{"format": 1, "sizes": [8], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "held_row", "ahead": 0, "bind": "all", "down": 1, "evict": "none", "hold": "input", "lanes": 32, "min_blocks": 0, "online": false, "overlap": true, "peel": true, "prefetch": false, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "outcome": "ok", "source_hash": "8e41732250a505275c1ff4a30795016d86ba51feaf83390ecb717259ff9ae48d", "generator": "1+19ac9f3c3d65", "time_us": null, "estimate_us": 1.02, "error": null, "origin": "start", "kernel": 0, "stream": "gp:0", "reused": false, "seconds": 0.043, "kernels": [{"blocks": 8, "threads": 32, "registers": 12, "shared_bytes": 0, "local_bytes": 0, "occupancy": 0.5}]}');
CREATE TABLE workers (
	id TEXT NOT NULL,
	pid INTEGER NOT NULL,
	host TEXT NOT NULL,
	pid_space TEXT NOT NULL,
	mode TEXT NOT NULL,
	target TEXT,
	gpu TEXT,
	listens BOOLEAN NOT NULL,
	started_at DOUBLE NOT NULL,
	heartbeat_at DOUBLE NOT NULL,
	expires_at DOUBLE NOT NULL,
	CONSTRAINT pk_workers PRIMARY KEY (id)
);
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_input" VALUES('b9d214bbdcaf4dc583aa92daa25f9736','{"namedArgs":{},"positionalArgs":["a59f2727d5d240d58a4c7f0f0607d844"]}',1798211203000);
INSERT INTO "workflow_input" VALUES('2569f6386e014217ab668118c5f88f52','{"namedArgs":{},"positionalArgs":["e593c60a626245efb2d504c6efec8e1a"]}',1798211210000);
INSERT INTO "workflow_input" VALUES('7517bc824a0146a999ba6600597b9411','{"namedArgs":{},"positionalArgs":["1d8e7d383597448c9612dca16809b4c5"]}',1798211210000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('b9d214bbdcaf4dc583aa92daa25f9736','null',NULL,1798211210000);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('b9d214bbdcaf4dc583aa92daa25f9736','SUCCESS','warptune.run_job',NULL,NULL,NULL,NULL,NULL,NULL,'41db012d02204076',1798211203000,1798211210000,'1',NULL,NULL,NULL,1,'estimate',NULL,NULL,NULL,1798211207000,NULL,101,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798211210000,'null',NULL,NULL,0,'warptune','63ef2390-911c-42b2-9536-68294e9cc9ae',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('2569f6386e014217ab668118c5f88f52','CANCELLED','warptune.run_job',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798211210000,1798211210000,'1',NULL,NULL,NULL,0,'estimate',NULL,NULL,NULL,NULL,NULL,101,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798211210000,'null',NULL,NULL,0,'warptune','6afac1c7-0815-416e-8570-bf6bc0cafa94',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('7517bc824a0146a999ba6600597b9411','ENQUEUED','warptune.run_job',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798211210000,1798211210000,'1',NULL,NULL,NULL,0,'estimate',NULL,NULL,NULL,NULL,NULL,101,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'warptune','d5c2b035-593a-4c86-9b6b-d7b4efe2cad2',NULL,NULL,NULL,NULL,NULL);
CREATE UNIQUE INDEX ix_jobs_active ON jobs (fingerprint) WHERE state IN ('queued', 'running');
CREATE INDEX ix_jobs_op ON jobs (op, seq);
CREATE INDEX ix_jobs_state ON jobs (state, seq);
CREATE UNIQUE INDEX ix_results_best ON results (op, target, sizes) WHERE standing = 'best';
CREATE INDEX ix_results_history ON results (op, seq);
CREATE INDEX ix_results_structure ON results (structure, seq) WHERE standing = 'best';
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
COMMIT;
