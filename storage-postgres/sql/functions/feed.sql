-- Reading the feed and the outbox.

-- Binary search for a position, at least `low`, such that every event between the two was created before `since`.
create or replace function hookwright.find_last_created_before(org_key bigint, since bigint, low bigint, high bigint) returns bigint
language plpgsql stable set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    middle bigint;
    probe record;
begin
    while low < high and since is not null loop
        middle := low + (high - low) / 2;
        select position, latest_created_at into probe from hookwright.events
        where org = org_key and position > middle order by position limit 1;
        if probe.latest_created_at < since then low := probe.position; else high := middle; end if;
    end loop;
    return low;
end $$;

create or replace function hookwright.list_outbox_rows(target_topic text, after bigint, excluded_orgs text[], max_items bigint, max_bytes bigint)
returns setof hookwright.outbox language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
begin
    return query
    select id, topic, org_id, encoded from (
        select *, sum(length(encoded)) over (order by id rows unbounded preceding) - length(encoded) as preceding_bytes
        from hookwright.outbox where topic = target_topic and id > after and org_id <> all (excluded_orgs) order by id limit max_items
    ) page where preceding_bytes < max_bytes order by id;
end $$;
