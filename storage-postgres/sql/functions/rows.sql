-- Single-row lookups and writes that several other functions use.

-- Returns a lane's key in the index of due lanes. While the lane is leased, the key doesn't depend on `has_work`, so
-- its frequent updates change no index. A lane that is already due keeps its earlier key, and so its claim priority.
create or replace function hookwright.compute_due_at(has_work boolean, not_before bigint, lease_until bigint, old_due_at bigint, now bigint)
returns bigint language sql immutable
return case
    when lease_until > now then greatest(lease_until, not_before)
    when has_work then greatest(not_before, least(old_due_at, now))
end;

-- Inserts the organisations in `ids` that don't exist. `ids` must be distinct and sorted, and none may be locked yet.
create or replace function hookwright.create_orgs(ids text[]) returns void language plpgsql
set enable_seqscan = off set jit = off as $$
begin
    insert into hookwright.orgs (id, last_position)
    select org_id, (select position_floor from hookwright.about) from unnest(ids) org_id
    where (select key from hookwright.orgs where id = org_id) is null
    on conflict do nothing;
end $$;

-- `+ 0` stops the planner from using the index on `expires_at`, and `limit` from joining on `org` after the scan.
create or replace function hookwright.find_receipt(org_key bigint, receipt_key bytea, now bigint) returns setof hookwright.receipts
language sql stable
begin atomic
    select * from hookwright.receipts where org = org_key and key = receipt_key and expires_at + 0 > now limit 1;
end;

create or replace function hookwright.insert_receipt(receipt hookwright.receipts) returns void language plpgsql as $$
begin
    insert into hookwright.receipts select receipt.*
    on conflict (org, key) do update
    set (expires_at, queued_from, queued_to, answer) =
        (excluded.expires_at, excluded.queued_from, excluded.queued_to, excluded.answer);
end $$;

-- Only the primary key provides this order, which stops the planner from using the index on (id, org).
create or replace function hookwright.find_event(org_key bigint, event_position bigint) returns setof hookwright.events language sql stable
begin atomic
    select * from hookwright.events where org = org_key and position between event_position and event_position order by position limit 1;
end;
