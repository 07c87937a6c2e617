-- One row. `version` counts commits. `stamp` is random for each, so it also tells histories apart.
create table head (
    version bigint not null,
    stamp bigint not null,
    -- The node that may pack, upload and delete, and when it last said so.
    keeper bigint not null,
    kept timestamptz not null,
    -- Changes with every restart and failover of the database, and when a node first saw that.
    life text,
    born timestamptz not null,
    -- When the node that has the turn last said that it is still opening the ledger.
    busy timestamptz not null,
    -- Whether the object store has been given a checkpoint, by which a node knows that store.
    is_marked boolean not null,
    -- Of these tables.
    layout int not null
);
insert into head values (0, 0, 0, '-infinity', null, '-infinity', '-infinity', false, 1);

-- A file only ever grows under one id. A removed one has no id.
create table files (
    name text collate "C" primary key,
    version bigint not null,
    id bigint,
    size bigint not null,
    -- Set if the bytes are in the object store, and not in `chunks`.
    object bigint,
    hashes bytea
);
create index on files (version);

create table chunks (
    file bigint,
    start bigint,
    -- If `bytes` is shorter, it is a zstd frame.
    size int not null,
    bytes bytea not null,
    primary key (file, start)
);
alter table chunks alter bytes set storage external;

-- Chunks and objects that no file has, until they are deleted.
create table litter (
    id bigint primary key,
    is_object boolean not null,
    since timestamptz not null default now(),
    -- An upload that was given up may still arrive, so it is deleted again and again until then.
    until timestamptz not null default '-infinity'
);
