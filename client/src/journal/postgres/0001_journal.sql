create table onceward_journal_migrations (version integer primary key);

create table onceward_journal (
    owner    text collate "C" not null,
    id       text collate "C" not null,
    revision bigint   not null,
    -- 0 staged, 1 begun, 2 taken up, 3 finished, 4 erased
    state    smallint not null,
    key      text     not null,
    time_ms  bigint   not null,
    data     bytea    not null,
    primary key (owner, id),
    constraint known_state check (state between 0 and 4),
    constraint erased_holds_nothing check (state <> 4 or length(data) = 0)
);

create index onceward_journal_unfinished on onceward_journal (owner, id) where state < 3;
create index onceward_journal_closed on onceward_journal (owner, time_ms) where state >= 3;

insert into onceward_journal_migrations values (1);
