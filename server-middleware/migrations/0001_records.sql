-- The tables and functions of onceward's PostgreSQL store. Run this file in one transaction.

create table onceward_migrations (
    version integer primary key,
    applied timestamptz not null default now()
);
insert into onceward_migrations (version) values (1);

-- Wide columns come first, so that rows need no padding.
create table onceward_records (
    token    bigint      not null,
    started  timestamptz not null,
    due      timestamptz not null,
    wake     timestamptz,
    revision integer     not null,
    -- 0 running, 1 pending, 2 parked, 3 unknown, 4 not done, 5 finished
    state    smallint    not null constraint onceward_state_is_known check (state between 0 and 5),
    -- 4 bytes for the namespace, 16 for the scope, and the key: encode(substr(id, 21), 'escape')
    id       bytea       primary key,
    head     bytea       not null,
    request  bytea       not null,
    history  bytea       not null,
    response bytea       not null,
    constraint onceward_only_pending_wakes check (wake is null or state = 1)
) with (
    -- Each request leaves one dead row, so vacuum must not wait for a fifth of a large table.
    autovacuum_vacuum_scale_factor = 0.02,
    autovacuum_vacuum_threshold = 10000
);

-- Compressing a large response would hold up the rest of its batch.
alter table onceward_records alter request set storage external, alter response set storage external;

create index onceward_records_listed on onceward_records (state, due) where state <= 3;
-- The `+ 0` keeps the planner from looking for the few unknown records here, among all the finished ones.
create index onceward_records_expiring on onceward_records (due) where state + 0 >= 3;
create index onceward_records_awake on onceward_records (wake) where wake is not null;

-- Runs one batch in one commit: reads, then claims, then updates. An id stands at most once in each of the three.
--
-- It returns a row for each record that a read or a claim found, and then one row, with no id, that sums up the
-- writes. A claim that is neither found nor won lost a race to a row that it cannot see yet, and asks again.
--
-- Rows are sent before the commit, so a node that stops reading would keep the batch's locks. A batch that writes
-- therefore returns no more than a socket's buffers take. A record past the budget has no state and no contents, and
-- is asked for again in a batch that writes nothing.
--
-- Only the insert can wait for another transaction. It takes ids in order and holds nothing else meanwhile, so two
-- batches cannot deadlock. The planner's settings stop a plan made on a small table from scanning a large one.
create function onceward_batch(
    read_ids bytea[],
    claim_ids bytea[], claim_tokens bigint[], claim_leases bigint[], claim_heads bytea[], claim_requests bytea[],
    update_ids bytea[], if_tokens bigint[], if_revisions integer[], flags smallint[],
    states smallint[], tokens bigint[], delays bigint[], dues timestamptz[], wakes timestamptz[],
    heads bytea[], requests bytea[], histories bytea[], responses bytea[]
) returns table (
    id bytea, is_read boolean, state smallint, token bigint, revision integer,
    started timestamptz, due timestamptz, wake timestamptz,
    head bytea, request bytea, history bytea, response bytea,
    now timestamptz, won bytea[], updated bytea[], busy bytea[]
)
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
set lock_timeout = '250ms'
as $$
#variable_conflict use_column
declare
    clock constant timestamptz := clock_timestamp();
    writing_budget constant bigint := 256 * 1024;
    reading_budget constant bigint := 32 * 1024 * 1024;
    seen bytea[] := '{}';
    sent bigint := 0;
    total bigint;
    -- Null until the smaller budget is spent.
    only_reads boolean;
begin
    -- Even a read is refused by a standby or a demoted primary, where it could be stale.
    if current_setting('transaction_read_only')::boolean then
        raise read_only_sql_transaction using message = 'this server is read-only';
    end if;
    now := clock;

    if read_ids <> '{}' or claim_ids <> '{}' then
        -- Reading first spares a replay any write, and any wait behind an open update of its row.
        for id, is_read, state, token, revision, started, due, wake, head, request, history, response in
            select r.id, true, r.state, r.token, r.revision, r.started, r.due, r.wake,
                   r.head, r.request, r.history, r.response
            from onceward_records r where read_ids <> '{}' and r.id = any (read_ids)
            union all
            select r.id, false, r.state, r.token, r.revision, r.started, r.due, r.wake,
                   r.head, ''::bytea, r.history, r.response
            from onceward_records r where r.id = any (claim_ids)
        loop
            if not is_read then
                seen := array_append(seen, id);
            end if;
            -- `octet_length` does not fetch a large value.
            total := sent + octet_length(head) + octet_length(request) + octet_length(history) + octet_length(response);
            if total > writing_budget and only_reads is null then
                select update_ids = '{}' and count(*) = cardinality(claim_ids) into only_reads
                from onceward_records r where r.id = any (claim_ids);
            end if;
            if total <= writing_budget or only_reads and (total <= reading_budget or sent = 0) then
                sent := total;
            else
                state := null; head := null; request := null; history := null; response := null;
            end if;
            return next;
        end loop;
        id := null; head := null; request := null; history := null; response := null;

        if cardinality(seen) < cardinality(claim_ids) and only_reads is not true then
            with inserted as (
                insert into onceward_records (token, started, due, revision, state, id, head, request, history, response)
                select c.token, clock, clock + c.lease * interval '1 microsecond', 0, 0, c.id, c.head, c.request, '', ''
                from (
                    select unnest(claim_ids) id, unnest(claim_tokens) token, unnest(claim_leases) lease,
                           unnest(claim_heads) head, unnest(claim_requests) request
                ) c
                where c.id <> all (seen)
                order by c.id
                on conflict (id) do nothing
                returning id
            )
            select array_agg(inserted.id) into won from inserted;
        end if;
    end if;

    if update_ids <> '{}' then
        -- Flags: 1 only if running, 2 restart, 4 replace the history.
        with changed as (
            update onceward_records r set
                revision = case when r.revision = 2147483647 then -2147483648 else r.revision + 1 end,
                state    = coalesce(u.state, r.state),
                token    = coalesce(u.token, r.token),
                started  = case when u.flags & 2 <> 0 then clock else r.started end,
                due      = coalesce(u.due, clock + u.delay * interval '1 microsecond', r.due),
                wake     = case when u.state is null then r.wake else u.wake end,
                head     = coalesce(u.head, r.head),
                request  = coalesce(u.request, r.request),
                history  = case when u.history is null then r.history
                                when u.flags & 4 <> 0 then u.history
                                else r.history || u.history end,
                response = coalesce(u.response, r.response)
            from (
                select unnest(update_ids) id, unnest(if_tokens) if_token, unnest(if_revisions) if_revision,
                       unnest(flags) flags, unnest(states) state, unnest(tokens) token, unnest(delays) delay,
                       unnest(dues) due, unnest(wakes) wake, unnest(heads) head, unnest(requests) request,
                       unnest(histories) history, unnest(responses) response
            ) u
            cross join lateral (
                select l.ctid from onceward_records l
                where l.id = u.id and l.token = u.if_token
                  and l.revision = coalesce(u.if_revision, l.revision) and (u.flags & 1 = 0 or l.state + 0 = 0)
                for no key update skip locked
            ) locked
            where r.ctid = locked.ctid
            returning r.id
        )
        select coalesce(array_agg(changed.id), '{}') into updated from changed;

        -- An update that was passed over and would still pass its guard met a locked row, and asks again.
        if cardinality(updated) < cardinality(update_ids) then
            select array_agg(u.id) into busy
            from (
                select unnest(update_ids) id, unnest(if_tokens) if_token, unnest(if_revisions) if_revision,
                       unnest(flags) flags
            ) u
            where u.id <> all (updated) and exists (
                select from onceward_records l
                where l.id = u.id and l.token = u.if_token
                  and l.revision = coalesce(u.if_revision, l.revision) and (u.flags & 1 = 0 or l.state + 0 = 0)
                offset 0
            );
        end if;
    end if;

    if current_setting('synchronous_commit') not in ('on', 'remote_apply') then
        perform set_config('synchronous_commit', 'on', true);
    end if;
    return next;
end
$$;

-- The two functions below do for a lone call what `onceward_batch` would, in half the time.

-- Gives a new record's start as `now`, or else the record that is there. Gives no `now` after a race that it lost.
create function onceward_claim(
    claim_id bytea, claim_token bigint, claim_lease bigint, claim_head bytea, claim_request bytea,
    out state smallint, out token bigint, out revision integer,
    out started timestamptz, out due timestamptz, out wake timestamptz,
    out head bytea, out request bytea, out history bytea, out response bytea, out now timestamptz
)
language plpgsql
set enable_seqscan = off
set lock_timeout = '250ms'
as $$
#variable_conflict use_column
begin
    now := clock_timestamp();
    insert into onceward_records (token, started, due, revision, state, id, head, request, history, response)
    select claim_token, now, now + claim_lease * interval '1 microsecond', 0, 0, claim_id, claim_head, claim_request, '', ''
    where not exists (select from onceward_records r where r.id = claim_id)
    on conflict (id) do nothing;
    if not found then
        select r.state, r.token, r.revision, r.started, r.due, r.wake, r.head, '', r.history, r.response, now
        into state, token, revision, started, due, wake, head, request, history, response, now
        from onceward_records r where r.id = claim_id;
    elsif current_setting('synchronous_commit') not in ('on', 'remote_apply') then
        perform set_config('synchronous_commit', 'on', true);
    end if;
end
$$;

-- An owner's update. What is null stays as it is. `false` proves nothing: the row may only be locked.
create function onceward_update(
    update_id bytea, if_token bigint, if_running boolean, new_state smallint, new_token bigint, delay bigint,
    new_request bytea, more_history bytea, new_response bytea
) returns boolean
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set lock_timeout = '250ms'
as $$
begin
    if current_setting('synchronous_commit') not in ('on', 'remote_apply') then
        perform set_config('synchronous_commit', 'on', true);
    end if;
    update onceward_records set
        revision = case when revision = 2147483647 then -2147483648 else revision + 1 end,
        state    = coalesce(new_state, state),
        token    = coalesce(new_token, token),
        due      = coalesce(clock_timestamp() + delay * interval '1 microsecond', due),
        wake     = case when new_state is null then wake end,
        request  = coalesce(new_request, request),
        history  = coalesce(history || more_history, history),
        response = coalesce(new_response, response)
    where ctid = (
        select ctid from onceward_records
        where id = update_id and token = if_token and (state + 0 = 0 or not if_running)
        for no key update skip locked
    );
    return found;
end
$$;
