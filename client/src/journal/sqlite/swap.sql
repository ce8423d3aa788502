-- One commit, in one trip to the connection's thread. Parameters are plain `?`, taken in order: sqlx
-- misbinds numbered ones in a statement that skips a number.
-- Each jsonb_each reads an array of [owner, id, expected, revision, state, key, time_ms, start, length],
-- whose last two point into the blob that substr reads.
begin immediate;

insert into onceward_journal (owner, id, revision, state, key, time_ms, data)
select value ->> 0, value ->> 1, value ->> 3, value ->> 4, value ->> 5, value ->> 6, substr(?, value ->> 7, value ->> 8)
from jsonb_each(?) where true
on conflict do nothing
returning revision;

update onceward_journal
set revision = swap ->> 3, state = swap ->> 4, key = swap ->> 5, time_ms = swap ->> 6, data = substr(?, swap ->> 7, swap ->> 8)
from (select value as swap from jsonb_each(?))
where owner = swap ->> 0 and id = swap ->> 1 and revision = swap ->> 2
returning revision;

delete from onceward_journal
where rowid in (
    select entry.rowid from jsonb_each(?) cross join onceward_journal entry
    on entry.owner = value ->> 0 and entry.id = value ->> 1 and entry.revision = value ->> 2
)
returning revision;

commit;
