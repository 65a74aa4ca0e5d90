-- Drops the functions of earlier formats that have no definition in this directory.

drop function if exists
    hookwright.append, hookwright.try_append, hookwright.last_created_before, hookwright.outbox_rows,
    hookwright.prune, hookwright.unpinned, hookwright.erase, hookwright.erase_some,
    hookwright.claim, hookwright.read, hookwright.record, hookwright.endpoints, hookwright.event_at,
    hookwright.now, hookwright.be_durable, hookwright.due_at, hookwright.make_orgs, hookwright.receipt,
    hookwright.keep_receipt, hookwright.raise_version, hookwright.lock_org, hookwright.remove_events, hookwright.require_texts,
    hookwright.publish(text, text, text, text, json, timestamptz, text, text, text[], text[], boolean);
