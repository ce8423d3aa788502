-- Applies swaps of distinct entries, and lists the revisions that were written or removed.
with swap as (
    select *
    from unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[], $5::smallint[], $6::text[], $7::bigint[], $8::bytea[])
        as swap (owner, id, expected, revision, state, key, time_ms, data)
), inserted as (
    insert into onceward_journal (owner, id, revision, state, key, time_ms, data)
    select owner, id, revision, state, key, time_ms, data from swap where expected is null
    order by owner, id
    on conflict do nothing
    returning revision
), replaced as (
    update onceward_journal entry
    set revision = swap.revision, state = swap.state, key = swap.key, time_ms = swap.time_ms, data = swap.data
    from swap
    where (entry.owner, entry.id, entry.revision) = (swap.owner, swap.id, swap.expected) and swap.revision is not null
    returning entry.revision
), removed as (
    delete from onceward_journal entry
    using swap
    where (entry.owner, entry.id, entry.revision) = (swap.owner, swap.id, swap.expected) and swap.revision is null
    returning entry.revision
)
select * from inserted union all select * from replaced union all select * from removed
