-- Reading endpoints, and the steps of a management write that need several statements.

-- Returns an organisation's endpoints. Without any, it returns one row in which `config` and `state` are null.
create or replace function hookwright.list_endpoints(target_org_id text)
returns table (set_version bigint, erasing boolean, config bytea, state hookwright.lanes)
language plpgsql stable
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off
set plan_cache_mode = force_generic_plan set jit = off as $$
begin
    return query
    select orgs.set_version, orgs.erasing, (select configs.config from hookwright.configs where lane = lanes.key), lanes
    from hookwright.orgs left join hookwright.lanes on lanes.org = any (array[orgs.key])
    where orgs.id = target_org_id;
end $$;

-- The loop repeats if an erasure deletes the row before it is locked. `version_floor` is read after the lock, so it
-- includes that erasure.
create or replace function hookwright.lock_or_create_org(org_id text, out org_key bigint, out set_version bigint, out version_floor bigint)
language plpgsql as $$
begin
    while org_key is null loop
        perform hookwright.set_synchronous_commit(), hookwright.create_orgs(array[org_id]);
        select key, orgs.set_version into org_key, set_version from hookwright.orgs where id = org_id for no key update;
    end loop;
    select about.version_floor into version_floor from hookwright.about;
end $$;

-- Deletes the endpoints of an organisation that the caller has locked, and marks it for hookwright.erase_batch.
create or replace function hookwright.begin_erasure(org_key bigint) returns void language plpgsql
set enable_seqscan = off set jit = off set plan_cache_mode = force_custom_plan as $$
begin
    perform from hookwright.lanes where org = org_key order by endpoint for update;
    with deleted as (delete from hookwright.lanes where org = org_key returning key)
    delete from hookwright.configs using deleted where lane = deleted.key;
    update hookwright.orgs set erasing = true where key = org_key;
end $$;
