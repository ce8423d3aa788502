delete from onceward_records where ctid = any (array(
    select ctid from onceward_records where state + 0 >= 3 and due <= now() order by due limit $1 for update skip locked
))
returning 1
