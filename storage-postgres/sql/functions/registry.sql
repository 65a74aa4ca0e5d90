-- The registry.

-- Sets each of `keys` to its element of `new_values`, where null deletes it, and returns all entries. The caller sorts `keys`,
-- which is the lock order. An empty registry returns one row, with `rewind_count` and `position_floor`.
create or replace function hookwright.update_registry(test_time bigint, keys text[], new_values bytea[])
returns table (rewind_count bigint, position_floor bigint, entry_key text, entry_value bytea, age bigint)
language plpgsql set jit = off as $$
declare
    now bigint := hookwright.get_time(test_time);
begin
    if keys <> '{}' then
        perform hookwright.set_synchronous_commit();
        -- Stores the identity of a new store, and the start time after a restart.
        update hookwright.about
        set server_identity = hookwright.get_server_identity(), server_started_at = pg_postmaster_start_time(), table_oid = tableoid
        where case
            when server_started_at = pg_postmaster_start_time() then false
            else coalesce(server_identity = hookwright.get_server_identity(), true)
        end;
    end if;
    for i in 1..cardinality(keys) loop
        if new_values[i] is null then
            delete from hookwright.registry where key = keys[i];
        else
            insert into hookwright.registry values (keys[i], new_values[i], now)
            on conflict (key) do update set (value, written_at) = (excluded.value, excluded.written_at);
        end if;
    end loop;
    return query
    select about.rewind_count, about.position_floor, key::text collate "default", value, greatest(now - written_at, 0)
    from hookwright.about left join hookwright.registry on true order by key;
end $$;
