-- The clock and the commit mode. In every function, `test_time` is the time of a test's clock, or null for the server's.
--
-- Each write on the hot path is one function call, so a node that freezes holds no lock. Its plans are cached, possibly
-- while the tables are tiny. The planner then prefers a sequential scan or an arbitrary index, and the cached plan stays
-- as the table grows. The functions' planner settings, joins by `= any (array[…])`, a range condition beside a list, and
-- `+ 0` on a column each leave only the intended index usable.

create or replace function hookwright.get_time(test_time bigint) returns bigint language sql volatile
return coalesce(test_time, (extract(epoch from clock_timestamp()) * 1000000)::bigint);

-- Makes the transaction durable even if the host has turned `synchronous_commit` off.
create or replace function hookwright.set_synchronous_commit() returns text language sql volatile
return case current_setting('synchronous_commit') when 'off' then set_config('synchronous_commit', 'on', true) end;
