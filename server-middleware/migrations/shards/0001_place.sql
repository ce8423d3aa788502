-- What a database needs, beside the store's own tables, to be a shard. Run this file in one transaction.

create table onceward_shard_migrations (
    version integer primary key,
    applied timestamptz not null default now()
);
insert into onceward_shard_migrations (version) values (1);

-- This database's place in its list of shards.
create table onceward_shard (
    only_row   boolean primary key default true constraint onceward_one_place check (only_row),
    -- The same in all shards of one list, and in no other database.
    list       text    not null,
    number     integer not null,
    shards     integer not null,
    by_scope   boolean not null,
    -- 'forming' only on shard 0, until the others have their places.
    stage      text    not null constraint onceward_stage_is_known check (stage in ('forming', 'ready', 'growing')),
    grown_from integer,
    constraint onceward_number_is_in_the_list check (number >= 0 and number < shards),
    constraint onceward_growth_has_a_start check ((stage = 'growing') = (grown_from is not null))
);

-- The shard of an id, or of its first 20 bytes when sharding by scope. The library computes the same.
create function onceward_shard_of(bytes bytea, shards integer) returns integer
language plpgsql immutable strict parallel safe
as $$
declare
    shard bigint := 0;
    jump bigint;
begin
    loop
        bytes := sha256(bytes);
        for i in 0..28 by 4 loop
            jump := ((shard + 1) << 32) / ((get_byte(bytes, i)::bigint << 24) + (get_byte(bytes, i + 1) << 16)
                                           + (get_byte(bytes, i + 2) << 8) + get_byte(bytes, i + 3) + 1);
            if jump >= shards then
                return shard;
            end if;
            shard := greatest(jump, shard + 1);
        end loop;
    end loop;
end
$$;

create function onceward_refuse() returns trigger
language plpgsql
as $$
begin
    raise exception '%', tg_argv[0];
end
$$;

-- Records the place, and fences the records: a node with an outdated list, or a plain store, cannot claim a key
-- that lives elsewhere. A shard that is giving records away takes no writes at all.
create function onceward_take_place(
    list text, number integer, shards integer, by_scope boolean, stage text default 'ready', grown_from integer default null
) returns void
language plpgsql
as $$
begin
    -- Waits for the writes that are under way.
    lock table onceward_records in share row exclusive mode;
    delete from onceward_shard;
    insert into onceward_shard values (true, list, number, shards, by_scope, stage, grown_from);
    if number < grown_from then
        create or replace trigger onceward_fence before insert or update on onceward_records
            for each row execute function onceward_refuse('shards are being added, so writes are paused');
    elsif shards > 1 then
        execute format(
            'create or replace trigger onceward_fence before insert on onceward_records for each row '
            'when (onceward_shard_of(%s, %s) <> %s) execute function onceward_refuse(%L)',
            case when by_scope then 'substr(new.id, 1, 20)' else 'new.id' end, shards, number,
            format('this key lives on another of %s shards: restart this node with the whole list', shards)
        );
    end if;
end
$$;
