create table if not exists onceward_journal_migrations (version integer primary key) strict;

create table if not exists onceward_journal (
    owner    text    not null,
    id       text    not null,
    revision integer not null,
    -- 0 staged, 1 begun, 2 taken up, 3 finished, 4 erased
    state    integer not null,
    key      text    not null,
    time_ms  integer not null,
    data     blob    not null,
    primary key (owner, id),
    constraint known_state check (state between 0 and 4),
    constraint erased_holds_nothing check (state <> 4 or length(data) = 0)
) strict;

create index if not exists onceward_journal_unfinished on onceward_journal (owner, id) where state < 3;
create index if not exists onceward_journal_closed on onceward_journal (owner, time_ms) where state >= 3;

insert or ignore into onceward_journal_migrations values (1);
