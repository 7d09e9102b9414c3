-- Written by the release with schema 0001: an op under two names, a name of 3,000 characters, a queued job and a token.
-- The times are made up. Never regenerate it.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA dbos;
CREATE FUNCTION dbos.enqueue_workflow(workflow_name text, queue_name text, positional_args json[] DEFAULT ARRAY[]::json[], named_args json DEFAULT '{}'::json, class_name text DEFAULT NULL::text, config_name text DEFAULT NULL::text, workflow_id text DEFAULT NULL::text, app_version text DEFAULT NULL::text, timeout_ms bigint DEFAULT NULL::bigint, deadline_epoch_ms bigint DEFAULT NULL::bigint, deduplication_id text DEFAULT NULL::text, priority integer DEFAULT NULL::integer, queue_partition_key text DEFAULT NULL::text, authenticated_user text DEFAULT NULL::text, authenticated_roles text DEFAULT NULL::text, delay_until_epoch_ms bigint DEFAULT NULL::bigint, application_name text DEFAULT NULL::text, object_name text DEFAULT NULL::text, object_id text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    v_workflow_id TEXT;
    v_serialized_inputs TEXT;
    v_owner_xid TEXT;
    v_recovery_attempts INT4 := 0;
    v_priority INT4;
    v_status TEXT;
BEGIN
    -- Validate required parameters
    IF workflow_name IS NULL OR workflow_name = '' THEN
        RAISE EXCEPTION 'Workflow name cannot be null or empty';
    END IF;
    IF queue_name IS NULL OR queue_name = '' THEN
        RAISE EXCEPTION 'Queue name cannot be null or empty';
    END IF;
    IF named_args IS NOT NULL AND jsonb_typeof(named_args::jsonb) != 'object' THEN
        RAISE EXCEPTION 'Named args must be a JSON object';
    END IF;
    IF workflow_id IS NOT NULL AND workflow_id = '' THEN
        RAISE EXCEPTION 'Workflow ID cannot be an empty string if provided.';
    END IF;
    IF delay_until_epoch_ms IS NOT NULL AND delay_until_epoch_ms < 0 THEN
        RAISE EXCEPTION 'delay_until_epoch_ms must be >= 0';
    END IF;
    IF (object_name IS NULL) != (object_id IS NULL) THEN
        RAISE EXCEPTION 'object_name and object_id must be given together';
    END IF;
    IF object_name = '' OR object_id = '' THEN
        RAISE EXCEPTION 'object_name and object_id cannot be empty strings';
    END IF;
    IF object_name IS NOT NULL AND (class_name IS NOT NULL OR config_name IS NOT NULL) THEN
        RAISE EXCEPTION 'object_name and object_id cannot be combined with class_name or config_name';
    END IF;
    v_workflow_id := COALESCE(workflow_id, gen_random_uuid()::TEXT);
    v_owner_xid := gen_random_uuid()::TEXT;
    v_priority := COALESCE(priority, 0);
    v_serialized_inputs := json_build_object(
        'positionalArgs', positional_args,
        'namedArgs', named_args
    )::TEXT;
    v_status := CASE WHEN delay_until_epoch_ms IS NULL THEN 'ENQUEUED' ELSE 'DELAYED' END;
    INSERT INTO "dbos".workflow_status (
        workflow_uuid, status,
        name, class_name, config_name,
        queue_name, deduplication_id, priority, queue_partition_key,
        application_version,
        recovery_attempts,
        workflow_timeout_ms, workflow_deadline_epoch_ms,
        parent_workflow_id, owner_xid, serialization,
        authenticated_user, authenticated_roles,
        delay_until_epoch_ms, application_name,
        object_name, object_id
    ) VALUES (
        v_workflow_id, v_status,
        workflow_name, class_name, config_name,
        queue_name, deduplication_id, v_priority, queue_partition_key,
        app_version,
        v_recovery_attempts,
        timeout_ms, deadline_epoch_ms,
        NULL, v_owner_xid, 'portable_json',
        authenticated_user, authenticated_roles,
        delay_until_epoch_ms, application_name,
        object_name, object_id
    )
    ON CONFLICT (workflow_uuid)
    DO UPDATE SET
        updated_at = EXCLUDED.updated_at;
    INSERT INTO "dbos".workflow_input (
        workflow_uuid, inputs
    ) VALUES (
        v_workflow_id, v_serialized_inputs
    )
    ON CONFLICT (workflow_uuid) DO NOTHING;
    RETURN v_workflow_id;
EXCEPTION
    WHEN unique_violation THEN
        RAISE EXCEPTION 'DBOS queue duplicated'
            USING DETAIL = format('Workflow %s with queue %s and deduplication ID %s already exists', v_workflow_id, queue_name, deduplication_id),
                ERRCODE = 'unique_violation';
END;
$$;
CREATE FUNCTION dbos.notifications_function() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    payload text := NEW.destination_uuid || '::' || NEW.topic;
BEGIN
    PERFORM pg_notify('dbos_notifications_channel', payload);
    RETURN NEW;
END;
$$;
CREATE FUNCTION dbos.send_message(destination_id text, message json, topic text DEFAULT NULL::text, message_id text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    v_topic TEXT := COALESCE(topic, '__null__topic__');
    v_message_id TEXT := COALESCE(message_id, gen_random_uuid()::TEXT);
BEGIN
    INSERT INTO "dbos".notifications (
        destination_uuid, topic, message, message_uuid, serialization
    ) VALUES (
        destination_id, v_topic, message, v_message_id, 'portable_json'
    )
    ON CONFLICT (message_uuid) DO NOTHING;
    UPDATE "dbos".workflow_status
    -- Status is tested in SET, not WHERE, so the planner cannot scan idx_workflow_status_suspended.
    SET delay_until_epoch_ms = CASE WHEN status = 'SUSPENDED' THEN 0 ELSE delay_until_epoch_ms END
    WHERE workflow_uuid = destination_id
        AND suspend_key = v_topic;
EXCEPTION
    WHEN foreign_key_violation THEN
        RAISE EXCEPTION 'DBOS non-existent workflow'
            USING DETAIL = format('Destination workflow %s does not exist', destination_id),
                ERRCODE = 'foreign_key_violation';
END;
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE dbos.application_versions (
    version_id text NOT NULL,
    version_name text NOT NULL,
    version_timestamp bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    created_at bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    application_name text
);
CREATE TABLE dbos.dbos_migrations (
    version bigint NOT NULL
);
CREATE TABLE dbos.durable_object_state (
    application_name text NOT NULL,
    object_name text NOT NULL,
    object_id text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    serialization text,
    updated_at bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL
);
CREATE TABLE dbos.event_dispatch_kv (
    service_name text NOT NULL,
    workflow_fn_name text NOT NULL,
    key text NOT NULL,
    value text,
    update_seq numeric(38,0),
    update_time numeric(38,15)
);
CREATE TABLE dbos.external_objects (
    object_key text NOT NULL,
    store_id text NOT NULL,
    workflow_uuid text NOT NULL,
    created_at bigint NOT NULL
);
CREATE TABLE dbos.notifications (
    message_uuid text DEFAULT gen_random_uuid() NOT NULL,
    destination_uuid text NOT NULL,
    topic text,
    message text NOT NULL,
    created_at_epoch_ms bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    serialization text,
    consumed boolean DEFAULT false NOT NULL,
    consumed_by_function_id integer
);
CREATE TABLE dbos.operation_outputs (
    workflow_uuid text NOT NULL,
    function_id integer NOT NULL,
    function_name text DEFAULT ''::text NOT NULL,
    output text,
    error text,
    child_workflow_id text,
    started_at_epoch_ms bigint,
    completed_at_epoch_ms bigint,
    serialization text,
    application_name text,
    retention_timestamp bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL
);
CREATE TABLE dbos.queues (
    queue_id text DEFAULT (gen_random_uuid())::text NOT NULL,
    name text NOT NULL,
    concurrency integer,
    worker_concurrency integer,
    rate_limit_max integer,
    rate_limit_period_sec double precision,
    priority_enabled boolean DEFAULT false NOT NULL,
    partition_queue boolean DEFAULT false NOT NULL,
    polling_interval_sec double precision DEFAULT 1.0 NOT NULL,
    created_at bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    updated_at bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    application_name text,
    partition_concurrency integer,
    partition_worker_concurrency integer,
    partition_rate_limit_max integer,
    partition_rate_limit_period_sec double precision
);
CREATE TABLE dbos.streams (
    workflow_uuid text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    "offset" integer NOT NULL,
    function_id integer DEFAULT 0 NOT NULL,
    serialization text
);
CREATE TABLE dbos.workflow_events (
    workflow_uuid text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    serialization text
);
CREATE TABLE dbos.workflow_events_history (
    workflow_uuid text NOT NULL,
    function_id integer NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    serialization text
);
CREATE TABLE dbos.workflow_input (
    workflow_uuid text NOT NULL,
    inputs text,
    retention_timestamp bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL
);
CREATE TABLE dbos.workflow_output (
    workflow_uuid text NOT NULL,
    output text,
    error text,
    retention_timestamp bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL
);
CREATE TABLE dbos.workflow_schedules (
    schedule_id text NOT NULL,
    schedule_name text NOT NULL,
    workflow_name text NOT NULL,
    workflow_class_name text,
    schedule text NOT NULL,
    status text DEFAULT 'ACTIVE'::text NOT NULL,
    context text NOT NULL,
    last_fired_at text,
    automatic_backfill boolean DEFAULT false NOT NULL,
    cron_timezone text,
    queue_name text,
    application_name text,
    object_name text,
    object_id text,
    queue_partition_key text
);
CREATE TABLE dbos.workflow_status (
    workflow_uuid text NOT NULL,
    status text,
    name text,
    authenticated_user text,
    assumed_role text,
    authenticated_roles text,
    request text,
    output text,
    error text,
    executor_id text,
    created_at bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL,
    updated_at bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL,
    application_version text,
    application_id text,
    class_name character varying(255) DEFAULT NULL::character varying,
    config_name character varying(255) DEFAULT NULL::character varying,
    recovery_attempts bigint DEFAULT 0,
    queue_name text,
    workflow_timeout_ms bigint,
    workflow_deadline_epoch_ms bigint,
    inputs text,
    started_at_epoch_ms bigint,
    deduplication_id text,
    priority integer DEFAULT 0 NOT NULL,
    queue_partition_key text,
    forked_from text,
    owner_xid text,
    parent_workflow_id text,
    serialization text,
    delay_until_epoch_ms bigint,
    was_forked_from boolean DEFAULT false NOT NULL,
    rate_limited boolean DEFAULT false NOT NULL,
    completed_at bigint,
    attributes jsonb,
    schedule_name text,
    debounce_deadline_epoch_ms bigint,
    is_debounced boolean DEFAULT false NOT NULL,
    application_name text,
    creator_xid text,
    suspend_key text,
    archive_pending boolean,
    result_waiter_ids text[],
    object_name text,
    object_id text
);
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.jobs (
    seq bigint NOT NULL,
    id text NOT NULL,
    fingerprint text NOT NULL,
    op text NOT NULL,
    name text NOT NULL,
    size_names json NOT NULL,
    combinations json NOT NULL,
    target text NOT NULL,
    mode text NOT NULL,
    trials integer NOT NULL,
    seconds double precision,
    priority integer NOT NULL,
    seed bigint NOT NULL,
    sampler text NOT NULL,
    state text NOT NULL,
    workflow text,
    worker text,
    epoch integer NOT NULL,
    attempts integer NOT NULL,
    trials_done integer NOT NULL,
    error text,
    created_at double precision NOT NULL,
    started_at double precision,
    ended_at double precision,
    spec json NOT NULL
);
CREATE SEQUENCE public.jobs_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.jobs_seq_seq OWNED BY public.jobs.seq;
CREATE TABLE public.ops (
    seq bigint NOT NULL,
    key text NOT NULL,
    name text NOT NULL,
    size_names json NOT NULL,
    shape text NOT NULL,
    created_at double precision NOT NULL,
    spec json NOT NULL
);
CREATE SEQUENCE public.ops_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.ops_seq_seq OWNED BY public.ops.seq;
CREATE TABLE public.results (
    seq bigint NOT NULL,
    job text NOT NULL,
    op text NOT NULL,
    target text NOT NULL,
    sizes text NOT NULL,
    standing text NOT NULL,
    stale boolean NOT NULL,
    stale_for text NOT NULL,
    structure text NOT NULL,
    evidence text NOT NULL,
    strategy text NOT NULL,
    time_us double precision,
    estimate_us double precision,
    default_us double precision,
    copy_us double precision,
    least_bytes bigint NOT NULL,
    created_at double precision NOT NULL,
    reply text NOT NULL,
    record json NOT NULL
);
CREATE SEQUENCE public.results_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.results_seq_seq OWNED BY public.results.seq;
CREATE TABLE public.targets (
    name text NOT NULL,
    profile json NOT NULL
);
CREATE TABLE public.tokens (
    id text NOT NULL,
    digest text NOT NULL,
    name text NOT NULL,
    scope text NOT NULL,
    created_at double precision NOT NULL,
    revoked_at double precision
);
CREATE TABLE public.trials (
    job text NOT NULL,
    number integer NOT NULL,
    sizes text NOT NULL,
    reused boolean NOT NULL,
    outcome text NOT NULL,
    strategy text NOT NULL,
    time_us double precision,
    estimate_us double precision,
    worker text NOT NULL,
    created_at double precision NOT NULL,
    record json NOT NULL
);
CREATE TABLE public.workers (
    id text NOT NULL,
    pid integer NOT NULL,
    host text NOT NULL,
    pid_space text NOT NULL,
    mode text NOT NULL,
    target text,
    gpu text,
    listens boolean NOT NULL,
    started_at double precision NOT NULL,
    heartbeat_at double precision NOT NULL,
    expires_at double precision NOT NULL
);
ALTER TABLE ONLY public.jobs ALTER COLUMN seq SET DEFAULT nextval('public.jobs_seq_seq'::regclass);
ALTER TABLE ONLY public.ops ALTER COLUMN seq SET DEFAULT nextval('public.ops_seq_seq'::regclass);
ALTER TABLE ONLY public.results ALTER COLUMN seq SET DEFAULT nextval('public.results_seq_seq'::regclass);
INSERT INTO dbos.dbos_migrations VALUES (142);
INSERT INTO dbos.workflow_input VALUES ('2282bd625c68499daa0c4c01344e8a98', '{"namedArgs":{},"positionalArgs":["a505615cd81c448b81d99c06c1e9c978"]}', 1798518826119);
INSERT INTO dbos.workflow_input VALUES ('50d71f1fc72b4827ae3508a162b8d97f', '{"namedArgs":{},"positionalArgs":["f90177972f3740ea969628f5af2ccb92"]}', 1798518826487);
INSERT INTO dbos.workflow_input VALUES ('178a333c4b494a08a1c424c403032d33', '{"namedArgs":{},"positionalArgs":["f1974a4837ff4d8584a56aab399095ca"]}', 1798518826683);
INSERT INTO dbos.workflow_input VALUES ('0890df2db61942328f79f1022a090125', '{"namedArgs":{},"positionalArgs":["03f09fa76e9d40a49bc48a27f68b1ee3"]}', 1798518826979);
INSERT INTO dbos.workflow_input VALUES ('ad196480c9084d95a67276c3ac38626d', '{"namedArgs":{},"positionalArgs":["681a9355425449f6b7ce626b87914f56"]}', 1798518827279);
INSERT INTO dbos.workflow_status VALUES ('2282bd625c68499daa0c4c01344e8a98', 'ENQUEUED', 'warptune.run_job', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1798518826108, 1798518826108, '1', NULL, NULL, NULL, 0, 'estimate', NULL, NULL, NULL, NULL, NULL, 101, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, NULL, 'null', NULL, NULL, false, 'warptune', '46f8b968-d5e7-4ff0-84d2-cc8acaf156f3', NULL, NULL, NULL, NULL, NULL);
INSERT INTO dbos.workflow_status VALUES ('50d71f1fc72b4827ae3508a162b8d97f', 'ENQUEUED', 'warptune.run_job', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1798518826480, 1798518826480, '1', NULL, NULL, NULL, 0, 'measure:h100-sxm', NULL, NULL, NULL, NULL, NULL, 101, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, NULL, 'null', NULL, NULL, false, 'warptune', '218d0b7f-5124-4d45-9ebf-14cf400a222f', NULL, NULL, NULL, NULL, NULL);
INSERT INTO dbos.workflow_status VALUES ('178a333c4b494a08a1c424c403032d33', 'ENQUEUED', 'warptune.run_job', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1798518826678, 1798518826678, '1', NULL, NULL, NULL, 0, 'estimate', NULL, NULL, NULL, NULL, NULL, 101, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, NULL, 'null', NULL, NULL, false, 'warptune', 'd2c2d48e-fb92-4bfd-b220-1fd6de6d4e39', NULL, NULL, NULL, NULL, NULL);
INSERT INTO dbos.workflow_status VALUES ('0890df2db61942328f79f1022a090125', 'CANCELLED', 'warptune.run_job', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1798518826964, 1798518827169, '1', NULL, NULL, NULL, 0, 'estimate', NULL, NULL, NULL, NULL, NULL, 101, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, 1798518827169, 'null', NULL, NULL, false, 'warptune', '36e9a2f0-f43a-44b2-95fa-74c678db3313', NULL, NULL, NULL, NULL, NULL);
INSERT INTO dbos.workflow_status VALUES ('ad196480c9084d95a67276c3ac38626d', 'ENQUEUED', 'warptune.run_job', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1798518827271, 1798518827271, '1', NULL, NULL, NULL, 0, 'estimate', NULL, NULL, NULL, NULL, NULL, 101, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, NULL, 'null', NULL, NULL, false, 'warptune', '19342fb8-db03-4363-bc45-9cc9c542deea', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.alembic_version VALUES ('0001');
INSERT INTO public.jobs VALUES (5, '681a9355425449f6b7ce626b87914f56', 'c720a708541860e3e3e832ba04730e38d2fab7134efdf4a4a5f3913001ccde9e', '9dbe17965af9d6dd35b1c5f274232d91', 'queued', '["T"]', '[[8]]', 'h100-sxm', 'estimate', 60, NULL, 100, 0, 'gp', 'queued', 'ad196480c9084d95a67276c3ac38626d', NULL, 1, 0, 0, NULL, 1798518827.254451, NULL, NULL, '{"name": "queued", "inputs": {"x": "f32[T, 16]"}, "sizes": {"T": [8]}, "program": "y = sum(x, -1)\n", "outputs": ["y"]}');
INSERT INTO public.jobs VALUES (1, 'a505615cd81c448b81d99c06c1e9c978', 'c5b853c296a44c08ce84dbad12f3619db34ede31b226bfdf657d8b0dcdc643e7', '58625cfde2ced8d14c6752a5f94bc45f', 'norm', '["T"]', '[[8]]', 'h100-sxm', 'estimate', 60, NULL, 100, 0, 'gp', 'done', NULL, 'test', 3, 1, 1, NULL, 1798518826.060493, 1798518826.199447, 1798518826.421946, '{"name": "norm", "inputs": {"x": "f32[T, 64]"}, "scalars": {"eps": 0.5}, "sizes": {"T": [8]}, "program": "y = sum(x, -1) + eps\n", "outputs": ["y"]}');
INSERT INTO public.jobs VALUES (2, 'f90177972f3740ea969628f5af2ccb92', '8f94625ff807c93612e037af8e5b1312a2f2374b9230435e0e39fc228cf5c6cd', '58625cfde2ced8d14c6752a5f94bc45f', 'llama_norm', '["rows"]', '[[8]]', 'h100-sxm', 'measure', 60, NULL, 100, 0, 'gp', 'done', NULL, 'test', 3, 1, 1, NULL, 1798518826.468817, 1798518826.517669, 1798518826.642722, '{"name": "llama_norm", "inputs": {"x": "f32[rows, 64]"}, "scalars": {"eps": 0.25}, "sizes": {"rows": [8]}, "program": "y = sum(x, -1) + eps\n", "outputs": ["y"]}');
INSERT INTO public.jobs VALUES (3, 'f1974a4837ff4d8584a56aab399095ca', 'c5b853c296a44c08ce84dbad12f3619db34ede31b226bfdf657d8b0dcdc643e7', '58625cfde2ced8d14c6752a5f94bc45f', 'llama_norm', '["rows"]', '[[8]]', 'h100-sxm', 'estimate', 60, NULL, 100, 0, 'gp', 'done', NULL, 'test', 3, 1, 1, NULL, 1798518826.67074, 1798518826.743422, 1798518826.900945, '{"name": "llama_norm", "inputs": {"x": "f32[rows, 64]"}, "scalars": {"eps": 0.125}, "sizes": {"rows": [8]}, "program": "y = sum(x, -1) + eps\n", "outputs": ["y"]}');
INSERT INTO public.jobs VALUES (4, '03f09fa76e9d40a49bc48a27f68b1ee3', '7f021f5406d3cf43be62f7040e0ec2fb979d5593cf989096faff0ea4bb98e388', 'b560e7877cb417820c393651668f670e', '01eef16c7e9f67725661d3e1516cee4c623b51b8d1365b3d315220419dc11b498c1642053182b10037db26ca1ea2167ae5262a25191cf114c9ca147923681b401318af02c821b7198f116793f117200617defb678e267d1e55162de055dd24cc1ca4147cc5442c231b1af312cbaa327b216a1942111a8f2ca1fb91791f6974126301e0815e0db8590247f1c57142fc073df22ce1aa6127ea5622e211d18f510cd8a57d1f6c1744f1c6f425e31dbb1593d6b54324321c0a13e2bba39222811a591231a091e120d018a81080858301f1f16f7ecf6a725961d6e1546d1e4f623e51bbd1395b6d34522341a0c11e49bc1942083185b103380b26fa1ed216aae8265a25491d2114f9cd14a923981b701348b202f821e719bf119796f1472036180efe67be26ad1e85165de3560d24fc1cd414acc8445c234b1b2312fbad32ab219a1972114a922fa1fe917c1f9977126601e381610de85c024af1c87145fc3740f22fe1ad612aea8625e214d192510fd8d5ad1f9c1774f4c72426131deb15c3d9b57324621c3a1412bea3c222b11a891261a39211210018d810b0888601f4f1727eff6d725c61d9e1576d4e52624151bed13c5b9d37522641a3c12149ec1c420b3188b106383b131f0216daeb268a25791d511529d014d923c81ba01378b50328221719ef11c799f1772066183e10167ee26dd1eb5168de6563d252c1d0414dccb448c237b1b53132bb032db21ca19a2117a95212a201917f1fc97a126901e681640e185f024df1cb7148fc6743f232e1b0612deab628e217d1955112d905dd1fcc17a4f7c75426431e1b15f3dcb5a324921c6a1442c1a3f222e11ab91291a692412130190810e08b8901f7f1757f2f70725f61dce15a6d7e55624451c1d13f5bcd3a522941a6c1244a1c1f420e318bb109386b431f32170aee26ba25a91d811559d3150923f81bd013a8b8035822471a1f11f79cf1a72096186e104681e270d1ee516bde9566d255c1d34150cce44bc23ab1b83135bb3330b21fa19d211aa98215a20491821ff97d126c01e981670e48620250f1ce714bfc9746f235e1b36130eae62be21ad1985115d93510d1ffc17d4fac78426731e4b1623dfb5d324c21c9a1472c4a42223111ae912c1a992712160193811108e8c01faf1787f5f73726261dfe15d6dae58624751c4d1425bfd3d522c41a9c1274a4c224211318eb10c389b731f62173af126ea25d91db11589d6153924281c0013d8bb038822771a4f12279ff1d720c6189e107684e261f1516edec569d258c1d64153cd144ec23db1bb3138bb6333b222a1a0211da9b218a20791851102980126f01ec816a0e78650253f1d1714efcc749f238e1b66133eb162ee21dd19b5118d96513d202c1804fdc7b426a31e7b1653e2b60324f21cca14a2c7a45223411b1912f1ac92a1219019681140918f01fdf17b7f8f76726561e2e1606dde5b624a51c7d1455c2d40522f41acc12a4a7c2542143191b10f38cba31f92176af4271a26091de115b9d9156924581c301408be03b822a71a7f1257a2f20720f618ce10a687e561f45171def56cd25bc1d94156cd4451c240b1be313bbb9336b225a1a32120a9e21ba20a91881105983191ef816d0ea8680256f1d47151fcf74cf23be1b96136eb4631e220d19e511bd99516d205c1834100c7e426d31eab1683e5b63325221cfa14d2caa48223711b491321af92d121c019981170948120200f17e7fbf79726861e5e1636e0e5e624d51cad1485c5d43523241afc12d4aac2842173194b11238fbd31fc2179af7274a26391e1115e9dc159924881c601438c103e822d71aaf1287a5f237212618fe10d68ae861f75174df256fd25ec1dc4159cd7454c243b1c1313ebbc339b228a1a62123aa121ea20d918b11089861391f281700ed86b0259f1d77154fd274ff23ee1bc6139eb7634e223d1a1511ed9c519d208c1864103c81427031edb16b3e8b66325521d2a1502cda4b223a11b791351b2930121f019c811a0978150203f1817fef7c726b61e8e1666e3e61625051cdd14b5c8d46523541b2c1304adc2b421a3197b115392b1031ff217cafa277a26691e411619df15c924b81c90146', '["T"]', '[[8]]', 'h100-sxm', 'estimate', 60, NULL, 100, 0, 'gp', 'cancelled', '0890df2db61942328f79f1022a090125', NULL, 2, 0, 0, NULL, 1798518826.939271, NULL, 1798518827.038812, '{"name": "01eef16c7e9f67725661d3e1516cee4c623b51b8d1365b3d315220419dc11b498c1642053182b10037db26ca1ea2167ae5262a25191cf114c9ca147923681b401318af02c821b7198f116793f117200617defb678e267d1e55162de055dd24cc1ca4147cc5442c231b1af312cbaa327b216a1942111a8f2ca1fb91791f6974126301e0815e0db8590247f1c57142fc073df22ce1aa6127ea5622e211d18f510cd8a57d1f6c1744f1c6f425e31dbb1593d6b54324321c0a13e2bba39222811a591231a091e120d018a81080858301f1f16f7ecf6a725961d6e1546d1e4f623e51bbd1395b6d34522341a0c11e49bc1942083185b103380b26fa1ed216aae8265a25491d2114f9cd14a923981b701348b202f821e719bf119796f1472036180efe67be26ad1e85165de3560d24fc1cd414acc8445c234b1b2312fbad32ab219a1972114a922fa1fe917c1f9977126601e381610de85c024af1c87145fc3740f22fe1ad612aea8625e214d192510fd8d5ad1f9c1774f4c72426131deb15c3d9b57324621c3a1412bea3c222b11a891261a39211210018d810b0888601f4f1727eff6d725c61d9e1576d4e52624151bed13c5b9d37522641a3c12149ec1c420b3188b106383b131f0216daeb268a25791d511529d014d923c81ba01378b50328221719ef11c799f1772066183e10167ee26dd1eb5168de6563d252c1d0414dccb448c237b1b53132bb032db21ca19a2117a95212a201917f1fc97a126901e681640e185f024df1cb7148fc6743f232e1b0612deab628e217d1955112d905dd1fcc17a4f7c75426431e1b15f3dcb5a324921c6a1442c1a3f222e11ab91291a692412130190810e08b8901f7f1757f2f70725f61dce15a6d7e55624451c1d13f5bcd3a522941a6c1244a1c1f420e318bb109386b431f32170aee26ba25a91d811559d3150923f81bd013a8b8035822471a1f11f79cf1a72096186e104681e270d1ee516bde9566d255c1d34150cce44bc23ab1b83135bb3330b21fa19d211aa98215a20491821ff97d126c01e981670e48620250f1ce714bfc9746f235e1b36130eae62be21ad1985115d93510d1ffc17d4fac78426731e4b1623dfb5d324c21c9a1472c4a42223111ae912c1a992712160193811108e8c01faf1787f5f73726261dfe15d6dae58624751c4d1425bfd3d522c41a9c1274a4c224211318eb10c389b731f62173af126ea25d91db11589d6153924281c0013d8bb038822771a4f12279ff1d720c6189e107684e261f1516edec569d258c1d64153cd144ec23db1bb3138bb6333b222a1a0211da9b218a20791851102980126f01ec816a0e78650253f1d1714efcc749f238e1b66133eb162ee21dd19b5118d96513d202c1804fdc7b426a31e7b1653e2b60324f21cca14a2c7a45223411b1912f1ac92a1219019681140918f01fdf17b7f8f76726561e2e1606dde5b624a51c7d1455c2d40522f41acc12a4a7c2542143191b10f38cba31f92176af4271a26091de115b9d9156924581c301408be03b822a71a7f1257a2f20720f618ce10a687e561f45171def56cd25bc1d94156cd4451c240b1be313bbb9336b225a1a32120a9e21ba20a91881105983191ef816d0ea8680256f1d47151fcf74cf23be1b96136eb4631e220d19e511bd99516d205c1834100c7e426d31eab1683e5b63325221cfa14d2caa48223711b491321af92d121c019981170948120200f17e7fbf79726861e5e1636e0e5e624d51cad1485c5d43523241afc12d4aac2842173194b11238fbd31fc2179af7274a26391e1115e9dc159924881c601438c103e822d71aaf1287a5f237212618fe10d68ae861f75174df256fd25ec1dc4159cd7454c243b1c1313ebbc339b228a1a62123aa121ea20d918b11089861391f281700ed86b0259f1d77154fd274ff23ee1bc6139eb7634e223d1a1511ed9c519d208c1864103c81427031edb16b3e8b66325521d2a1502cda4b223a11b791351b2930121f019c811a0978150203f1817fef7c726b61e8e1666e3e61625051cdd14b5c8d46523541b2c1304adc2b421a3197b115392b1031ff217cafa277a26691e411619df15c924b81c90146", "inputs": {"x": "f32[T, 32]"}, "sizes": {"T": [8]}, "program": "y = sum(x, -1)\n", "outputs": ["y"]}');
INSERT INTO public.ops VALUES (1, '58625cfde2ced8d14c6752a5f94bc45f', 'norm', '["T"]', 'f32[T, 64]', 1798518826.023083, '{"name": "norm", "inputs": {"x": "f32[T, 64]"}, "scalars": {"eps": 0.5}, "sizes": {"T": [8]}, "program": "y = sum(x, -1) + eps\n", "outputs": ["y"]}');
INSERT INTO public.ops VALUES (4, 'b560e7877cb417820c393651668f670e', '01eef16c7e9f67725661d3e1516cee4c623b51b8d1365b3d315220419dc11b498c1642053182b10037db26ca1ea2167ae5262a25191cf114c9ca147923681b401318af02c821b7198f116793f117200617defb678e267d1e55162de055dd24cc1ca4147cc5442c231b1af312cbaa327b216a1942111a8f2ca1fb91791f6974126301e0815e0db8590247f1c57142fc073df22ce1aa6127ea5622e211d18f510cd8a57d1f6c1744f1c6f425e31dbb1593d6b54324321c0a13e2bba39222811a591231a091e120d018a81080858301f1f16f7ecf6a725961d6e1546d1e4f623e51bbd1395b6d34522341a0c11e49bc1942083185b103380b26fa1ed216aae8265a25491d2114f9cd14a923981b701348b202f821e719bf119796f1472036180efe67be26ad1e85165de3560d24fc1cd414acc8445c234b1b2312fbad32ab219a1972114a922fa1fe917c1f9977126601e381610de85c024af1c87145fc3740f22fe1ad612aea8625e214d192510fd8d5ad1f9c1774f4c72426131deb15c3d9b57324621c3a1412bea3c222b11a891261a39211210018d810b0888601f4f1727eff6d725c61d9e1576d4e52624151bed13c5b9d37522641a3c12149ec1c420b3188b106383b131f0216daeb268a25791d511529d014d923c81ba01378b50328221719ef11c799f1772066183e10167ee26dd1eb5168de6563d252c1d0414dccb448c237b1b53132bb032db21ca19a2117a95212a201917f1fc97a126901e681640e185f024df1cb7148fc6743f232e1b0612deab628e217d1955112d905dd1fcc17a4f7c75426431e1b15f3dcb5a324921c6a1442c1a3f222e11ab91291a692412130190810e08b8901f7f1757f2f70725f61dce15a6d7e55624451c1d13f5bcd3a522941a6c1244a1c1f420e318bb109386b431f32170aee26ba25a91d811559d3150923f81bd013a8b8035822471a1f11f79cf1a72096186e104681e270d1ee516bde9566d255c1d34150cce44bc23ab1b83135bb3330b21fa19d211aa98215a20491821ff97d126c01e981670e48620250f1ce714bfc9746f235e1b36130eae62be21ad1985115d93510d1ffc17d4fac78426731e4b1623dfb5d324c21c9a1472c4a42223111ae912c1a992712160193811108e8c01faf1787f5f73726261dfe15d6dae58624751c4d1425bfd3d522c41a9c1274a4c224211318eb10c389b731f62173af126ea25d91db11589d6153924281c0013d8bb038822771a4f12279ff1d720c6189e107684e261f1516edec569d258c1d64153cd144ec23db1bb3138bb6333b222a1a0211da9b218a20791851102980126f01ec816a0e78650253f1d1714efcc749f238e1b66133eb162ee21dd19b5118d96513d202c1804fdc7b426a31e7b1653e2b60324f21cca14a2c7a45223411b1912f1ac92a1219019681140918f01fdf17b7f8f76726561e2e1606dde5b624a51c7d1455c2d40522f41acc12a4a7c2542143191b10f38cba31f92176af4271a26091de115b9d9156924581c301408be03b822a71a7f1257a2f20720f618ce10a687e561f45171def56cd25bc1d94156cd4451c240b1be313bbb9336b225a1a32120a9e21ba20a91881105983191ef816d0ea8680256f1d47151fcf74cf23be1b96136eb4631e220d19e511bd99516d205c1834100c7e426d31eab1683e5b63325221cfa14d2caa48223711b491321af92d121c019981170948120200f17e7fbf79726861e5e1636e0e5e624d51cad1485c5d43523241afc12d4aac2842173194b11238fbd31fc2179af7274a26391e1115e9dc159924881c601438c103e822d71aaf1287a5f237212618fe10d68ae861f75174df256fd25ec1dc4159cd7454c243b1c1313ebbc339b228a1a62123aa121ea20d918b11089861391f281700ed86b0259f1d77154fd274ff23ee1bc6139eb7634e223d1a1511ed9c519d208c1864103c81427031edb16b3e8b66325521d2a1502cda4b223a11b791351b2930121f019c811a0978150203f1817fef7c726b61e8e1666e3e61625051cdd14b5c8d46523541b2c1304adc2b421a3197b115392b1031ff217cafa277a26691e411619df15c924b81c90146', '["T"]', 'f32[T, 32]', 1798518826.932034, '{"name": "01eef16c7e9f67725661d3e1516cee4c623b51b8d1365b3d315220419dc11b498c1642053182b10037db26ca1ea2167ae5262a25191cf114c9ca147923681b401318af02c821b7198f116793f117200617defb678e267d1e55162de055dd24cc1ca4147cc5442c231b1af312cbaa327b216a1942111a8f2ca1fb91791f6974126301e0815e0db8590247f1c57142fc073df22ce1aa6127ea5622e211d18f510cd8a57d1f6c1744f1c6f425e31dbb1593d6b54324321c0a13e2bba39222811a591231a091e120d018a81080858301f1f16f7ecf6a725961d6e1546d1e4f623e51bbd1395b6d34522341a0c11e49bc1942083185b103380b26fa1ed216aae8265a25491d2114f9cd14a923981b701348b202f821e719bf119796f1472036180efe67be26ad1e85165de3560d24fc1cd414acc8445c234b1b2312fbad32ab219a1972114a922fa1fe917c1f9977126601e381610de85c024af1c87145fc3740f22fe1ad612aea8625e214d192510fd8d5ad1f9c1774f4c72426131deb15c3d9b57324621c3a1412bea3c222b11a891261a39211210018d810b0888601f4f1727eff6d725c61d9e1576d4e52624151bed13c5b9d37522641a3c12149ec1c420b3188b106383b131f0216daeb268a25791d511529d014d923c81ba01378b50328221719ef11c799f1772066183e10167ee26dd1eb5168de6563d252c1d0414dccb448c237b1b53132bb032db21ca19a2117a95212a201917f1fc97a126901e681640e185f024df1cb7148fc6743f232e1b0612deab628e217d1955112d905dd1fcc17a4f7c75426431e1b15f3dcb5a324921c6a1442c1a3f222e11ab91291a692412130190810e08b8901f7f1757f2f70725f61dce15a6d7e55624451c1d13f5bcd3a522941a6c1244a1c1f420e318bb109386b431f32170aee26ba25a91d811559d3150923f81bd013a8b8035822471a1f11f79cf1a72096186e104681e270d1ee516bde9566d255c1d34150cce44bc23ab1b83135bb3330b21fa19d211aa98215a20491821ff97d126c01e981670e48620250f1ce714bfc9746f235e1b36130eae62be21ad1985115d93510d1ffc17d4fac78426731e4b1623dfb5d324c21c9a1472c4a42223111ae912c1a992712160193811108e8c01faf1787f5f73726261dfe15d6dae58624751c4d1425bfd3d522c41a9c1274a4c224211318eb10c389b731f62173af126ea25d91db11589d6153924281c0013d8bb038822771a4f12279ff1d720c6189e107684e261f1516edec569d258c1d64153cd144ec23db1bb3138bb6333b222a1a0211da9b218a20791851102980126f01ec816a0e78650253f1d1714efcc749f238e1b66133eb162ee21dd19b5118d96513d202c1804fdc7b426a31e7b1653e2b60324f21cca14a2c7a45223411b1912f1ac92a1219019681140918f01fdf17b7f8f76726561e2e1606dde5b624a51c7d1455c2d40522f41acc12a4a7c2542143191b10f38cba31f92176af4271a26091de115b9d9156924581c301408be03b822a71a7f1257a2f20720f618ce10a687e561f45171def56cd25bc1d94156cd4451c240b1be313bbb9336b225a1a32120a9e21ba20a91881105983191ef816d0ea8680256f1d47151fcf74cf23be1b96136eb4631e220d19e511bd99516d205c1834100c7e426d31eab1683e5b63325221cfa14d2caa48223711b491321af92d121c019981170948120200f17e7fbf79726861e5e1636e0e5e624d51cad1485c5d43523241afc12d4aac2842173194b11238fbd31fc2179af7274a26391e1115e9dc159924881c601438c103e822d71aaf1287a5f237212618fe10d68ae861f75174df256fd25ec1dc4159cd7454c243b1c1313ebbc339b228a1a62123aa121ea20d918b11089861391f281700ed86b0259f1d77154fd274ff23ee1bc6139eb7634e223d1a1511ed9c519d208c1864103c81427031edb16b3e8b66325521d2a1502cda4b223a11b791351b2930121f019c811a0978150203f1817fef7c726b61e8e1666e3e61625051cdd14b5c8d46523541b2c1304adc2b421a3197b115392b1031ff217cafa277a26691e411619df15c924b81c90146", "inputs": {"x": "f32[T, 32]"}, "sizes": {"T": [8]}, "program": "y = sum(x, -1)\n", "outputs": ["y"]}');
INSERT INTO public.ops VALUES (5, '9dbe17965af9d6dd35b1c5f274232d91', 'queued', '["T"]', 'f32[T, 16]', 1798518827.240612, '{"name": "queued", "inputs": {"x": "f32[T, 16]"}, "sizes": {"T": [8]}, "program": "y = sum(x, -1)\n", "outputs": ["y"]}');
INSERT INTO public.results VALUES (1, 'a505615cd81c448b81d99c06c1e9c978', '58625cfde2ced8d14c6752a5f94bc45f', 'h100-sxm', '8', 'former', false, '1+86dbc3cd44d8', '', 'estimated', 'short_rows', NULL, 9, NULL, NULL, 0, 1798518826.376207, '{"target":"h100-sxm","size_values":[8],"schedule":{"format":1,"plan":{"inline":true,"fuse":true,"columns":true},"kernels":[{"strategy":"short_rows","bind":"all","down":2,"evict":"none","lanes":16,"min_blocks":0,"overlap":true,"peel":true,"prefetch":true,"rows":1,"tiles":1,"unroll":0,"vector":4}]},"evidence":"estimated","generator":"1+86dbc3cd44d8","time_us":null,"estimate_us":9.0,"spread_us":null,"default_us":null,"copy_us":null,"least_bytes":0,"source_hash":"4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c","device":null,"driver":null,"compiler":null,"checked":[],"kernels":[],"trials":0,"seconds":0.0,"stop":"trials","job":"a505615cd81c448b81d99c06c1e9c978","created_at":"2026-12-29T04:33:46.376207Z"}', '{"format": 1, "op": "58625cfde2ced8d14c6752a5f94bc45f", "target": "h100-sxm", "sizes": [8], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "evidence": "estimated", "generator": "1+86dbc3cd44d8", "source_hash": "4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c", "time_us": null, "estimate_us": 9.0, "spread_us": null, "default_us": null, "copy_us": null, "least_bytes": 0, "device": null, "driver": null, "compiler": null, "checked": [], "kernels": [], "structure": "", "extents": [], "rival_hash": null, "trials": 0, "seconds": 0.0, "stop": "trials"}');
INSERT INTO public.results VALUES (2, 'f90177972f3740ea969628f5af2ccb92', '58625cfde2ced8d14c6752a5f94bc45f', 'h100-sxm', '8', 'best', false, '1+86dbc3cd44d8', '', 'measured', 'short_rows', 7, NULL, NULL, NULL, 0, 1798518826.622471, '{"target":"h100-sxm","size_values":[8],"schedule":{"format":1,"plan":{"inline":true,"fuse":true,"columns":true},"kernels":[{"strategy":"short_rows","bind":"all","down":2,"evict":"none","lanes":16,"min_blocks":0,"overlap":true,"peel":true,"prefetch":true,"rows":1,"tiles":1,"unroll":0,"vector":4}]},"evidence":"measured","generator":"1+86dbc3cd44d8","time_us":7.0,"estimate_us":null,"spread_us":null,"default_us":null,"copy_us":null,"least_bytes":0,"source_hash":"4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c","device":null,"driver":null,"compiler":null,"checked":[],"kernels":[],"trials":0,"seconds":0.0,"stop":"trials","job":"f90177972f3740ea969628f5af2ccb92","created_at":"2026-12-29T04:33:46.622471Z"}', '{"format": 1, "op": "58625cfde2ced8d14c6752a5f94bc45f", "target": "h100-sxm", "sizes": [8], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "evidence": "measured", "generator": "1+86dbc3cd44d8", "source_hash": "4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c", "time_us": 7.0, "estimate_us": null, "spread_us": null, "default_us": null, "copy_us": null, "least_bytes": 0, "device": null, "driver": null, "compiler": null, "checked": [], "kernels": [], "structure": "", "extents": [], "rival_hash": null, "trials": 0, "seconds": 0.0, "stop": "trials"}');
INSERT INTO public.results VALUES (3, 'f1974a4837ff4d8584a56aab399095ca', '58625cfde2ced8d14c6752a5f94bc45f', 'h100-sxm', '8', 'unused', false, '1+86dbc3cd44d8', '', 'estimated', 'short_rows', NULL, 5, NULL, NULL, 0, 1798518826.86729, '{"target":"h100-sxm","size_values":[8],"schedule":{"format":1,"plan":{"inline":true,"fuse":true,"columns":true},"kernels":[{"strategy":"short_rows","bind":"all","down":2,"evict":"none","lanes":16,"min_blocks":0,"overlap":true,"peel":true,"prefetch":true,"rows":1,"tiles":1,"unroll":0,"vector":4}]},"evidence":"estimated","generator":"1+86dbc3cd44d8","time_us":null,"estimate_us":5.0,"spread_us":null,"default_us":null,"copy_us":null,"least_bytes":0,"source_hash":"4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c","device":null,"driver":null,"compiler":null,"checked":[],"kernels":[],"trials":0,"seconds":0.0,"stop":"trials","job":"f1974a4837ff4d8584a56aab399095ca","created_at":"2026-12-29T04:33:46.867290Z"}', '{"format": 1, "op": "58625cfde2ced8d14c6752a5f94bc45f", "target": "h100-sxm", "sizes": [8], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "evidence": "estimated", "generator": "1+86dbc3cd44d8", "source_hash": "4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c", "time_us": null, "estimate_us": 5.0, "spread_us": null, "default_us": null, "copy_us": null, "least_bytes": 0, "device": null, "driver": null, "compiler": null, "checked": [], "kernels": [], "structure": "", "extents": [], "rival_hash": null, "trials": 0, "seconds": 0.0, "stop": "trials"}');
INSERT INTO public.tokens VALUES ('0e57ded59b82', '33162fedd2315fb3756330a41156427c26bf40f9716f4ed163de700d393e9bc2', 'ci', 'read', 1798518827.319422, NULL);
INSERT INTO public.trials VALUES ('a505615cd81c448b81d99c06c1e9c978', 0, '8', false, 'ok', 'short_rows', NULL, 100, 'test', 1798518826.313068, '{"format": 1, "sizes": [8], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "outcome": "ok", "source_hash": "4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c", "generator": "1+86dbc3cd44d8", "time_us": null, "estimate_us": 100.0, "error": null, "origin": "search", "kernel": 0, "stream": "", "reused": false, "seconds": 0.0, "kernels": []}');
INSERT INTO public.trials VALUES ('f90177972f3740ea969628f5af2ccb92', 0, '8', false, 'ok', 'short_rows', 100, NULL, 'test', 1798518826.588806, '{"format": 1, "sizes": [8], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "outcome": "ok", "source_hash": "4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c", "generator": "1+86dbc3cd44d8", "time_us": 100.0, "estimate_us": null, "error": null, "origin": "search", "kernel": 0, "stream": "", "reused": false, "seconds": 0.0, "kernels": []}');
INSERT INTO public.trials VALUES ('f1974a4837ff4d8584a56aab399095ca', 0, '8', false, 'ok', 'short_rows', NULL, 100, 'test', 1798518826.828262, '{"format": 1, "sizes": [8], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "outcome": "ok", "source_hash": "4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c", "generator": "1+86dbc3cd44d8", "time_us": null, "estimate_us": 100.0, "error": null, "origin": "search", "kernel": 0, "stream": "", "reused": false, "seconds": 0.0, "kernels": []}');
SELECT pg_catalog.setval('public.jobs_seq_seq', 5, true);
SELECT pg_catalog.setval('public.ops_seq_seq', 5, true);
SELECT pg_catalog.setval('public.results_seq_seq', 3, true);
ALTER TABLE ONLY dbos.application_versions
    ADD CONSTRAINT application_versions_pkey PRIMARY KEY (version_id);
ALTER TABLE ONLY dbos.application_versions
    ADD CONSTRAINT application_versions_version_name_key UNIQUE (version_name);
ALTER TABLE ONLY dbos.dbos_migrations
    ADD CONSTRAINT dbos_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY dbos.durable_object_state
    ADD CONSTRAINT durable_object_state_pkey PRIMARY KEY (application_name, object_name, object_id, key);
ALTER TABLE ONLY dbos.event_dispatch_kv
    ADD CONSTRAINT event_dispatch_kv_pkey PRIMARY KEY (service_name, workflow_fn_name, key);
ALTER TABLE ONLY dbos.external_objects
    ADD CONSTRAINT external_objects_pkey PRIMARY KEY (store_id, object_key);
ALTER TABLE ONLY dbos.notifications
    ADD CONSTRAINT notifications_pkey PRIMARY KEY (message_uuid);
ALTER TABLE ONLY dbos.operation_outputs
    ADD CONSTRAINT operation_outputs_pkey PRIMARY KEY (workflow_uuid, function_id);
ALTER TABLE ONLY dbos.queues
    ADD CONSTRAINT queues_name_key UNIQUE (name);
ALTER TABLE ONLY dbos.queues
    ADD CONSTRAINT queues_pkey PRIMARY KEY (queue_id);
ALTER TABLE ONLY dbos.streams
    ADD CONSTRAINT streams_pkey PRIMARY KEY (workflow_uuid, key, "offset");
ALTER TABLE ONLY dbos.workflow_events_history
    ADD CONSTRAINT workflow_events_history_pkey PRIMARY KEY (workflow_uuid, function_id, key);
ALTER TABLE ONLY dbos.workflow_events
    ADD CONSTRAINT workflow_events_pkey PRIMARY KEY (workflow_uuid, key);
ALTER TABLE ONLY dbos.workflow_input
    ADD CONSTRAINT workflow_input_pkey PRIMARY KEY (workflow_uuid);
ALTER TABLE ONLY dbos.workflow_output
    ADD CONSTRAINT workflow_output_pkey PRIMARY KEY (workflow_uuid);
ALTER TABLE ONLY dbos.workflow_schedules
    ADD CONSTRAINT workflow_schedules_pkey PRIMARY KEY (schedule_id);
ALTER TABLE ONLY dbos.workflow_schedules
    ADD CONSTRAINT workflow_schedules_schedule_name_key UNIQUE (schedule_name);
ALTER TABLE ONLY dbos.workflow_status
    ADD CONSTRAINT workflow_status_pkey PRIMARY KEY (workflow_uuid);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT pk_jobs PRIMARY KEY (seq);
ALTER TABLE ONLY public.ops
    ADD CONSTRAINT pk_ops PRIMARY KEY (seq);
ALTER TABLE ONLY public.results
    ADD CONSTRAINT pk_results PRIMARY KEY (seq);
ALTER TABLE ONLY public.targets
    ADD CONSTRAINT pk_targets PRIMARY KEY (name);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT pk_tokens PRIMARY KEY (id);
ALTER TABLE ONLY public.trials
    ADD CONSTRAINT pk_trials PRIMARY KEY (job, number);
ALTER TABLE ONLY public.workers
    ADD CONSTRAINT pk_workers PRIMARY KEY (id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT uq_jobs_id UNIQUE (id);
ALTER TABLE ONLY public.ops
    ADD CONSTRAINT uq_ops_key UNIQUE (key);
ALTER TABLE ONLY public.results
    ADD CONSTRAINT uq_results_job_sizes UNIQUE (job, sizes);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT uq_tokens_digest UNIQUE (digest);
CREATE INDEX idx_application_versions_owner_timestamp ON dbos.application_versions USING btree (application_name, version_timestamp DESC);
CREATE INDEX idx_application_versions_timestamp ON dbos.application_versions USING btree (version_timestamp DESC);
CREATE INDEX idx_external_objects_store_created_at ON dbos.external_objects USING btree (store_id, created_at);
CREATE INDEX idx_operation_outputs_completed_at_function_name_v2 ON dbos.operation_outputs USING btree (completed_at_epoch_ms, function_name) INCLUDE (application_name);
CREATE INDEX idx_operation_outputs_retention ON dbos.operation_outputs USING btree (retention_timestamp);
CREATE INDEX idx_workflow_input_retention ON dbos.workflow_input USING btree (retention_timestamp);
CREATE INDEX idx_workflow_output_retention ON dbos.workflow_output USING btree (retention_timestamp);
CREATE INDEX idx_workflow_status_archive_pending ON dbos.workflow_status USING btree (application_name, completed_at, workflow_uuid) WHERE (archive_pending IS TRUE);
CREATE INDEX idx_workflow_status_attributes ON dbos.workflow_status USING gin (attributes) WHERE (attributes IS NOT NULL);
CREATE INDEX idx_workflow_status_completed_at ON dbos.workflow_status USING btree (completed_at) WHERE (completed_at IS NOT NULL);
CREATE INDEX idx_workflow_status_deadline_v2 ON dbos.workflow_status USING btree (workflow_deadline_epoch_ms) WHERE ((status = ANY (ARRAY['ENQUEUED'::text, 'PENDING'::text, 'DELAYED'::text, 'SUSPENDED'::text])) AND (workflow_deadline_epoch_ms IS NOT NULL));
CREATE INDEX idx_workflow_status_delayed ON dbos.workflow_status USING btree (delay_until_epoch_ms) WHERE (status = 'DELAYED'::text);
CREATE INDEX idx_workflow_status_failed ON dbos.workflow_status USING btree (status, created_at) WHERE (status = ANY (ARRAY['ERROR'::text, 'CANCELLED'::text, 'MAX_RECOVERY_ATTEMPTS_EXCEEDED'::text]));
CREATE INDEX idx_workflow_status_forked_from ON dbos.workflow_status USING btree (forked_from) WHERE (forked_from IS NOT NULL);
CREATE INDEX idx_workflow_status_in_flight_v2 ON dbos.workflow_status USING btree (queue_name, status, priority, created_at) INCLUDE (application_name) WHERE (status = ANY (ARRAY['ENQUEUED'::text, 'PENDING'::text]));
CREATE INDEX idx_workflow_status_object ON dbos.workflow_status USING btree (object_name, created_at) INCLUDE (application_name) WHERE (object_name IS NOT NULL);
CREATE INDEX idx_workflow_status_object_id ON dbos.workflow_status USING btree (object_id, created_at) INCLUDE (application_name) WHERE (object_id IS NOT NULL);
CREATE INDEX idx_workflow_status_parent_workflow_id ON dbos.workflow_status USING btree (parent_workflow_id) WHERE (parent_workflow_id IS NOT NULL);
CREATE INDEX idx_workflow_status_partition_dequeue_v3 ON dbos.workflow_status USING btree (queue_name, status, queue_partition_key, priority, created_at, workflow_uuid) INCLUDE (application_name) WHERE ((status = ANY (ARRAY['ENQUEUED'::text, 'PENDING'::text])) AND (queue_partition_key IS NOT NULL));
CREATE INDEX idx_workflow_status_pending ON dbos.workflow_status USING btree (created_at) WHERE (status = 'PENDING'::text);
CREATE INDEX idx_workflow_status_rate_limited ON dbos.workflow_status USING btree (queue_name, started_at_epoch_ms) WHERE (rate_limited = true);
CREATE INDEX idx_workflow_status_schedule_name ON dbos.workflow_status USING btree (schedule_name) WHERE (schedule_name IS NOT NULL);
CREATE INDEX idx_workflow_status_started_at ON dbos.workflow_status USING btree (started_at_epoch_ms) WHERE (started_at_epoch_ms IS NOT NULL);
CREATE INDEX idx_workflow_status_suspended ON dbos.workflow_status USING btree (delay_until_epoch_ms) WHERE (status = 'SUSPENDED'::text);
CREATE INDEX idx_workflow_topic ON dbos.notifications USING btree (destination_uuid, topic);
CREATE UNIQUE INDEX uq_application_versions_owner_version ON dbos.application_versions USING btree (application_name, version_name) WHERE (application_name IS NOT NULL);
CREATE UNIQUE INDEX uq_application_versions_unclaimed_version ON dbos.application_versions USING btree (version_name) WHERE (application_name IS NULL);
CREATE UNIQUE INDEX uq_workflow_status_dedup_id ON dbos.workflow_status USING btree (queue_name, deduplication_id) WHERE (deduplication_id IS NOT NULL);
CREATE INDEX workflow_status_created_at_index ON dbos.workflow_status USING btree (created_at);
CREATE UNIQUE INDEX ix_jobs_active ON public.jobs USING btree (fingerprint) WHERE (state = ANY (ARRAY['queued'::text, 'running'::text]));
CREATE INDEX ix_jobs_op ON public.jobs USING btree (op, seq);
CREATE INDEX ix_jobs_state ON public.jobs USING btree (state, seq);
CREATE UNIQUE INDEX ix_results_best ON public.results USING btree (op, target, sizes) WHERE (standing = 'best'::text);
CREATE INDEX ix_results_history ON public.results USING btree (op, seq);
CREATE INDEX ix_results_structure ON public.results USING btree (structure, seq) WHERE (standing = 'best'::text);
CREATE TRIGGER dbos_notifications_trigger AFTER INSERT ON dbos.notifications FOR EACH ROW EXECUTE FUNCTION dbos.notifications_function();
ALTER TABLE ONLY dbos.notifications
    ADD CONSTRAINT notifications_destination_uuid_fkey FOREIGN KEY (destination_uuid) REFERENCES dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;
ALTER TABLE ONLY dbos.streams
    ADD CONSTRAINT streams_workflow_uuid_fkey FOREIGN KEY (workflow_uuid) REFERENCES dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;
ALTER TABLE ONLY dbos.workflow_events_history
    ADD CONSTRAINT workflow_events_history_workflow_uuid_fkey FOREIGN KEY (workflow_uuid) REFERENCES dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;
ALTER TABLE ONLY dbos.workflow_events
    ADD CONSTRAINT workflow_events_workflow_uuid_fkey FOREIGN KEY (workflow_uuid) REFERENCES dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT fk_jobs_op FOREIGN KEY (op) REFERENCES public.ops(key);
ALTER TABLE ONLY public.results
    ADD CONSTRAINT fk_results_job FOREIGN KEY (job) REFERENCES public.jobs(id);
ALTER TABLE ONLY public.results
    ADD CONSTRAINT fk_results_op FOREIGN KEY (op) REFERENCES public.ops(key);
ALTER TABLE ONLY public.trials
    ADD CONSTRAINT fk_trials_job FOREIGN KEY (job) REFERENCES public.jobs(id);
