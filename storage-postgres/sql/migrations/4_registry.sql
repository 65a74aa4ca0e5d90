-- Formats 2 and 3 changed no table.

alter table hookwright.about
    add functions_checksum text,
    -- The feed position after which a new organisation's feed starts.
    add position_floor bigint not null default 0,
    add rewind_count bigint not null default 0,
    -- See hookwright.check_timeline.
    add server_identity text,
    add server_started_at timestamptz,
    add table_oid oid,
    -- Further rules for hookwright.publish.
    add admin_only_types text[] not null default '{}',
    add api_version text,
    add idempotency_window bigint not null default 86400000000;

alter table hookwright.lanes
    add failure_reported boolean not null default false,
    -- When the server that granted the lease started.
    add lease_server_started_at timestamptz;

-- Meaningful only where gave_up is set. The default gives existing rows the migration's time without rewriting them.
alter table hookwright.deliveries add gave_up_at bigint default (extract(epoch from now()) * 1000000)::bigint;
alter table hookwright.deliveries alter gave_up_at drop default;

alter table hookwright.outbox drop constraint outbox_topic_check;

create table hookwright.registry (
    key text collate "C" primary key,
    value bytea not null,
    written_at bigint not null
);

-- The idempotency keys of events that were published through the outbox.
create table hookwright.outbox_keys (
    org_id text collate "C" not null,
    key bytea not null,
    fingerprint bytea not null,
    event_id text not null,
    expires_at bigint not null,
    primary key (org_id, key)
);
create index on hookwright.outbox_keys (expires_at);

-- A role that runs the engine gets the privileges on the new tables that it has on the receipts.
do $$
declare
    granted record;
begin
    for granted in
        select privilege_type, case grantee when 0 then 'public' else grantee::regrole::text end as role_name
        from pg_class, aclexplode(relacl) where oid = 'hookwright.receipts'::regclass
    loop
        execute format('grant %s on hookwright.registry, hookwright.outbox_keys to %s', granted.privilege_type, granted.role_name);
    end loop;
end $$;
