-- Publishing from SQL. It repeats the engine's checks, since bad input must fail in the caller's transaction.

create or replace function hookwright.require(holds boolean, field text, rule text) returns void language plpgsql as $$
begin
    if holds is not true then
        raise invalid_parameter_value using message = format('invalid %s: %s', field, rule), column = field;
    end if;
end $$;

create or replace function hookwright.require_text_list(field text, texts text[], max_items bigint) returns void language plpgsql as $$
begin
    perform hookwright.require(cardinality(texts) <= max_items, field, format('must be a list of at most %s items', max_items));
    perform hookwright.require(coalesce(array_ndims(texts), 1) = 1, field, 'must be a flat list');
    perform hookwright.require(length(convert_to(item, 'UTF8')) between 1 and 256, field, 'must be 1 to 256 bytes long')
    from unnest(texts) item;
end $$;

-- Once the strings are removed, each pass that deletes the empty bracket pairs removes one level of nesting.
create or replace function hookwright.is_deeper_than(json_text text, levels bigint) returns boolean language plpgsql immutable as $$
declare
    brackets text := json_text collate "C";
begin
    if octet_length(json_text) - octet_length(translate(json_text, '[{', '')) <= levels then
        return false;
    end if;
    brackets := replace(replace(brackets, E'\\\\', ''), E'\\"', '');
    brackets := translate(regexp_replace(brackets, '"[^"]*"|[^][{}"]+', '', 'g'), '{}', '[]');
    for level in 1..levels loop
        brackets := replace(brackets, '[]', '');
        exit when brackets = '';
    end loop;
    return brackets <> '';
end $$;

-- Inserts `encoded` in the outbox and returns `new_event_id`, unless `key_digest` is in use. Then it returns the first
-- id if the event is the same, and otherwise null. It waits for an open transaction that has used the key.
create or replace function hookwright.insert_keyed_event(test_time bigint, target_org_id text, key_digest bytea, ttl bigint, new_event_id text, encoded bytea)
returns text language plpgsql as $$
declare
    now bigint := hookwright.get_time(test_time);
    line_end integer := position(decode('0a', 'hex') in encoded);
    -- jsonb normalises the header, but rejects NUL.
    header jsonb := replace(convert_from(substr(encoded, 2, line_end - 2), 'UTF8'), E'\\u0000', E'\\u0001');
    -- The removed fields can default from the clock and the nodes' settings, so they may differ in a repeated call.
    event_fingerprint bytea := sha256(
        convert_to((header - 'id' - 'created_at' - 'api_version' #- '{audience,admin_only}')::text, 'UTF8') || substr(encoded, line_end));
    existing record;
begin
    loop
        delete from hookwright.outbox_keys where (org_id, key) = (target_org_id, key_digest) and expires_at + 0 <= now;
        insert into hookwright.outbox_keys values (target_org_id, key_digest, event_fingerprint, new_event_id, now + ttl) on conflict do nothing;
        if found then
            insert into hookwright.outbox (topic, org_id, encoded) values ('events', target_org_id, encoded);
            return new_event_id;
        end if;
        select fingerprint, event_id into existing from hookwright.outbox_keys where (org_id, key) = (target_org_id, key_digest);
        if found then
            return case when existing.fingerprint = event_fingerprint then existing.event_id end;
        end if;
    end loop;
end $$;

-- Inserts an event in the outbox and returns its id. It is published if and when the caller's transaction commits.
create or replace function hookwright.publish(
    org_id text, type text, object_type text, object_id text, data json,
    created_at timestamptz default null, api_version text default null, collection text default null,
    tags text[] default '{}', data_profiles text[] default '{}', admin_only boolean default false,
    idempotency_key text default null
) returns text language plpgsql as $$
declare
    rules record;
    data_text text := btrim(data::text, E' \t\r\n');
    now bigint := hookwright.get_time(null);
    id text := 'evt_' || lpad(to_hex(now / 1000), 12, '0') || left(encode(sha256(uuid_send(gen_random_uuid())), 'hex'), 20);
    encoded bytea;
begin
    select types, admin_only_types, about.api_version, data_bytes, data_depth, list_items, idempotency_window
    into rules from hookwright.about;
    perform hookwright.require(
        org_id collate "C" ~ '^[ -~]+$' and length(org_id) <= 128, 'org_id', 'must be 1 to 128 printable ASCII bytes');
    perform hookwright.require(
        length(type) <= 128 and type collate "C" ~ '^[A-Za-z0-9_]+([.][A-Za-z0-9_]+)+$',
        'type', 'must be two or more dot-separated segments of letters, digits and _, in at most 128 bytes');
    perform hookwright.require(not starts_with(type, 'webhook.'), 'type', 'has the prefix webhook., which is reserved');
    perform hookwright.require(rules.types is null or type = any (rules.types), 'type', type || ' is not in the catalog');
    perform hookwright.require_text_list('object_type', array[object_type], 1);
    perform hookwright.require_text_list('object_id', array[object_id], 1);
    perform hookwright.require_text_list('api_version', array_remove(array[api_version], null), 1);
    perform hookwright.require_text_list('collection', array_remove(array[collection], null), 1);
    perform hookwright.require_text_list('idempotency_key', array_remove(array[idempotency_key], null), 1);
    -- A null restriction is more likely a mistake than a request for no restriction.
    perform hookwright.require_text_list('tags', tags, rules.list_items);
    perform hookwright.require_text_list('data_profiles', data_profiles, rules.list_items);
    perform hookwright.require(admin_only is not null, 'admin_only', 'must be true or false');
    perform hookwright.require(
        created_at is null or created_at between '0001-01-01 00:00Z BC' and '9999-12-30 00:00Z',
        'created_at', 'must be from the year 0 to the year 9999');
    perform hookwright.require(starts_with(data_text, '{'), 'data', 'must be a JSON object');
    perform hookwright.require(
        length(convert_to(data_text, 'UTF8')) <= rules.data_bytes, 'data', format('the limit is %s bytes', rules.data_bytes));
    perform hookwright.require(
        not hookwright.is_deeper_than(data_text, rules.data_depth),
        'data', format('the limit is %s levels of nesting', rules.data_depth));

    encoded := decode('01', 'hex') || convert_to(json_build_object(
        'id', id,
        'type', type,
        'object', json_build_object('type', object_type, 'id', object_id),
        'created_at', coalesce((extract(epoch from created_at) * 1000000)::bigint, now),
        'api_version', coalesce(api_version, rules.api_version),
        'audience', json_build_object(
            'collection', collection, 'tags', tags, 'data_profiles', data_profiles,
            'admin_only', admin_only or type = any (rules.admin_only_types))
    )::text || chr(10) || data_text, 'UTF8');
    if idempotency_key is null then
        insert into hookwright.outbox (topic, org_id, encoded) values ('events', org_id, encoded);
    else
        id := hookwright.insert_keyed_event(null, org_id, sha256(convert_to(idempotency_key, 'UTF8')), rules.idempotency_window, id, encoded);
        perform hookwright.require(id is not null, 'idempotency_key', 'was used for a different event');
    end if;
    return id;
end $$;
