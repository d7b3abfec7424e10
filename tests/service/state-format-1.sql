BEGIN TRANSACTION;
CREATE TABLE edges (from_graph INTEGER, triples BLOB);
INSERT INTO "edges" VALUES(1,X'010000000100000002000000');
CREATE TABLE entities (row INTEGER PRIMARY KEY, id TEXT UNIQUE, origin BLOB, features BLOB, attrs BLOB);
INSERT INTO "entities" VALUES(1,'a',X'000000000000000000000000000000000000000000000000',X'C4080000803F00000000',X'81A16E01');
INSERT INTO "entities" VALUES(2,'b',X'000000000000000000000000000000000000000000000000',X'C4080000000000000040',X'80');
CREATE TABLE last_probes (
    partition INTEGER, community INTEGER, id TEXT, origin BLOB, PRIMARY KEY (partition, community)
);
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT);
INSERT INTO "notes" VALUES('entity changes','2');
INSERT INTO "notes" VALUES('edge changes','1');
INSERT INTO "notes" VALUES('width','2');
INSERT INTO "notes" VALUES('columns','null');
CREATE TABLE offsets (topic TEXT, partition INTEGER, next INTEGER, PRIMARY KEY (topic, partition));
CREATE TABLE places (
    id TEXT, partition INTEGER, community INTEGER, stamp BLOB, PRIMARY KEY (id, partition, community)
) WITHOUT ROWID;
CREATE TABLE relations (row INTEGER PRIMARY KEY, name TEXT UNIQUE);
INSERT INTO "relations" VALUES(1,'cites');
COMMIT;
PRAGMA user_version = 1;
