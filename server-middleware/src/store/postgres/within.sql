-- An atomic step's last write, inside the user's transaction and at its isolation. Gives whether the guard passed.
--
-- It is an upsert because that finds its row without a predicate lock. Under serializable isolation an `update`
-- would lock an index page that other records share, and unrelated requests would fail one another. If the record
-- is gone, the stand-in that it inserts has no head, and the caller rolls back.
insert into onceward_records as r (id, token, started, due, revision, state, head, request, history, response)
values ($1, 0, now(), now(), 0, 0, '', '', '', '')
on conflict (id) do update set
    revision = case when r.revision = 2147483647 then -2147483648 else r.revision + 1 end,
    state    = $4,
    token    = $5,
    due      = coalesce($6, clock_timestamp() + $7 * interval '1 microsecond'),
    wake     = null,
    request  = coalesce($8, r.request),
    history  = case when $9 is null then r.history else r.history || $9 end,
    response = coalesce($10, r.response)
where r.token = $2 and (r.state = 0 or not $3)
returning r.head <> '',
    case when current_setting('synchronous_commit') not in ('on', 'remote_apply')
         then set_config('synchronous_commit', 'on', true) end
