-- Times are microseconds since the Unix epoch. User-supplied text is bytea, since text rejects NUL.
--
-- The lock order is organisations and then lanes, each in the byte order of their ids. There are no foreign keys: they
-- would cost a lookup and a lock for each row, and the functions maintain referential integrity.

create table hookwright.about (
    only_row boolean primary key default true check (only_row),
    format integer not null,
    key_check bytea,
    -- The highest version that an erased organisation had.
    version_floor bigint not null default 0,
    -- The validation rules of hookwright.publish, as a delivering node last declared them.
    types text[],
    data_bytes bigint not null default 1048576,
    data_depth bigint not null default 64,
    list_items bigint not null default 100
);

-- Every batch updates rows of orgs and lanes. A fill factor of 50 allows HOT updates, which change no index.
create table hookwright.orgs (
    key bigint generated always as identity primary key,
    id text collate "C" not null unique,
    set_version bigint not null default 0,
    last_position bigint not null default 0,
    latest_created_at bigint,
    erasing boolean not null default false
) with (fillfactor = 50);
create index on hookwright.orgs (key) where erasing;

create table hookwright.lanes (
    key bigint generated always as identity primary key,
    org bigint not null,
    org_id text collate "C" not null,
    endpoint bytea not null unique,
    epoch bigint not null default 0,
    pardon_epoch bigint not null default 0, -- Lane::min_failure_epoch
    front bigint not null default 1,
    attempts bigint not null default 0,
    failures bigint not null default 0,
    stopped text check (stopped in ('manual', 'failures', 'gone')),
    answered boolean not null default false, -- Progress::is_responsive
    last_failed_at bigint,
    not_before bigint,
    back bigint not null default 1,
    next_sequence bigint not null default 1,
    token bigint not null default 0,
    lease_until bigint,
    last_record bigint not null default 0, -- The number of the last checkpoint under the current lease
    due_at bigint
) with (fillfactor = 50);
create index on hookwright.lanes (org);
create index on hookwright.lanes (due_at) where due_at is not null;

create table hookwright.configs (
    lane bigint primary key,
    config bytea not null
);

create table hookwright.events (
    org bigint not null,
    position bigint not null,
    published_at bigint not null,
    created_at bigint not null,
    -- An upper bound on created_at up to this position. It is monotonic, so it allows a binary search.
    latest_created_at bigint not null,
    id bytea not null,
    kind text collate "C" not null,
    object_kind bytea not null,
    object_id bytea not null,
    details bytea not null,
    data bytea not null,
    primary key (org, position),
    -- `id` is first because new ids are adjacent in sort order.
    unique (id, org)
) with (autovacuum_vacuum_scale_factor = 0.05);

-- The default compression is several times slower. A server that was built without lz4 keeps it.
do $$ begin
    alter table hookwright.events alter data set compression lz4;
exception when feature_not_supported then
end $$;

create table hookwright.deliveries (
    lane bigint not null,
    position bigint not null,
    sequence bigint not null,
    org bigint not null,
    event bigint not null,
    gave_up text check (gave_up in ('exhausted', 'skipped')), -- TerminalFailure
    primary key (lane, position)
) with (autovacuum_vacuum_scale_factor = 0.05);
create index on hookwright.deliveries (org, event);
create index on hookwright.deliveries (lane, gave_up, position) where gave_up is not null;

create table hookwright.attempts (
    lane bigint not null,
    position bigint not null,
    serial bigint generated always as identity,
    encoded bytea not null,
    primary key (lane, position, serial)
) with (autovacuum_vacuum_scale_factor = 0.05);

create table hookwright.receipts (
    org bigint not null,
    expires_at bigint not null,
    queued_from bigint not null,
    queued_to bigint not null,
    key bytea not null,
    answer bytea not null, -- StoredReceipt::response
    primary key (org, key)
);
create index on hookwright.receipts (expires_at);

-- Each poll starts from the lowest id and scans past dead rows, so they are vacuumed early.
create table hookwright.outbox (
    id bigint generated always as identity (cache 1),
    topic text collate "C" not null check (topic in ('events', 'notices', 'audit')),
    org_id text collate "C" not null check (org_id ~ '^[ -~]+$' and length(org_id) <= 128),
    encoded bytea not null,
    primary key (topic, id)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
