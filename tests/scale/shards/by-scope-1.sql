-- Three shards by scope, in version 1. Each part is loaded after the first migrations of its database.

-- Shard 0
insert into onceward_shard values (true, '5c1d0e7a9b3f2468', 0, 3, true, 'ready', null);
insert into onceward_records values (8, '2026-01-01 00:00+00', 'infinity', null, 1, 5, '\xf469802ab3cac86ad58e0a40757ba0ff5045f8896b65792d30', 'head', '', '', '\x00fff469802ab3cac86ad58e0a40757ba0ff5045f8896b65792d30');
insert into onceward_records values (8, '2026-01-01 00:00+00', 'infinity', null, 1, 5, '\xf469802a6fad18c75227c477e5594411097f96ee6b65792d35', 'head', '', '', '\x00fff469802a6fad18c75227c477e5594411097f96ee6b65792d35');
insert into onceward_records values (8, '2026-01-01 00:00+00', 'infinity', null, 1, 5, '\xf469802a53c17bd62250587feb56e54a6f83aaa66b65792d38', 'head', '', '', '\x00fff469802a53c17bd62250587feb56e54a6f83aaa66b65792d38');
insert into onceward_records values (8, '2026-01-01 00:00+00', 'infinity', null, 1, 5, '\xf469802a1d0a4126a6aa7ad79e1b8864c0d775d86b65792d39', 'head', '', '', '\x00fff469802a1d0a4126a6aa7ad79e1b8864c0d775d86b65792d39');
insert into onceward_records values (8, '2026-01-01 00:00+00', 'infinity', null, 1, 5, '\xf469802a24ea7e9402f7e2ee2675edbfbdd143746b65792d3131', 'head', '', '', '\x00fff469802a24ea7e9402f7e2ee2675edbfbdd143746b65792d3131');

-- Shard 1
insert into onceward_shard values (true, '5c1d0e7a9b3f2468', 1, 3, true, 'ready', null);
insert into onceward_records values (8, '2026-01-01 00:00+00', 'infinity', null, 1, 5, '\xf469802af2311456043eb2a52f19bc7f399bc9a96b65792d32', 'head', '', '', '\x00fff469802af2311456043eb2a52f19bc7f399bc9a96b65792d32');
insert into onceward_records values (8, '2026-01-01 00:00+00', 'infinity', null, 1, 5, '\xf469802abe0a14559e5a4b8e48b5bb6decbafe8b6b65792d36', 'head', '', '', '\x00fff469802abe0a14559e5a4b8e48b5bb6decbafe8b6b65792d36');
insert into onceward_records values (8, '2026-01-01 00:00+00', 'infinity', null, 1, 5, '\xf469802a1c0a7d85ce762cf88e86959f769188356b65792d3130', 'head', '', '', '\x00fff469802a1c0a7d85ce762cf88e86959f769188356b65792d3130');

-- Shard 2
insert into onceward_shard values (true, '5c1d0e7a9b3f2468', 2, 3, true, 'ready', null);
insert into onceward_records values (8, '2026-01-01 00:00+00', 'infinity', null, 1, 5, '\xf469802a0c2ba1412e5da9c37ecc985e1902e2d66b65792d31', 'head', '', '', '\x00fff469802a0c2ba1412e5da9c37ecc985e1902e2d66b65792d31');
insert into onceward_records values (8, '2026-01-01 00:00+00', 'infinity', null, 1, 5, '\xf469802a32bfc29638c4e5d845507caa028a23d76b65792d33', 'head', '', '', '\x00fff469802a32bfc29638c4e5d845507caa028a23d76b65792d33');
insert into onceward_records values (8, '2026-01-01 00:00+00', 'infinity', null, 1, 5, '\xf469802a61ed6beb841cf4128074e6a474b81b466b65792d34', 'head', '', '', '\x00fff469802a61ed6beb841cf4128074e6a474b81b466b65792d34');
insert into onceward_records values (8, '2026-01-01 00:00+00', 'infinity', null, 1, 5, '\xf469802ab9d5bb11fcb46e921b55c5b423ff6c296b65792d37', 'head', '', '', '\x00fff469802ab9d5bb11fcb46e921b55c5b423ff6c296b65792d37');
