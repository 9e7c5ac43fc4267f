-- Times are Unix milliseconds, days are local dates, and paths are bytes.

CREATE TABLE meta (anchored INTEGER NOT NULL, pruned_at INTEGER NOT NULL);
INSERT INTO meta VALUES (0, 0);

CREATE TABLE tasks (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    parent INTEGER REFERENCES tasks ON DELETE CASCADE,
    task_id TEXT NOT NULL,
    wave_id TEXT,
    kind TEXT NOT NULL,
    workspace BLOB NOT NULL,
    status TEXT NOT NULL,
    stop_requested INTEGER NOT NULL DEFAULT 0,
    pid INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at INTEGER,
    -- These two include the task's descendants.
    cost_usd REAL NOT NULL DEFAULT 0,
    unpriced_calls INTEGER NOT NULL DEFAULT 0,
    tier TEXT NOT NULL,
    effort TEXT,
    target_file BLOB,
    prompt_excerpt TEXT NOT NULL
);
CREATE INDEX tasks_by_id ON tasks (task_id);
CREATE INDEX tasks_by_wave ON tasks (wave_id) WHERE wave_id IS NOT NULL;
CREATE INDEX tasks_by_parent ON tasks (parent) WHERE parent IS NOT NULL;
CREATE INDEX tasks_by_end ON tasks (workspace, ended_at);
CREATE INDEX tasks_running ON tasks (status) WHERE status = 'running';

CREATE TABLE answers (
    task INTEGER PRIMARY KEY REFERENCES tasks ON DELETE CASCADE,
    json TEXT NOT NULL
);

CREATE TABLE grants (
    task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    path BLOB NOT NULL,
    PRIMARY KEY (task, path)
) WITHOUT ROWID;

CREATE TABLE attempts (
    key INTEGER PRIMARY KEY,
    task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    at INTEGER NOT NULL,
    json TEXT NOT NULL
);
CREATE INDEX attempts_by_task ON attempts (task);

-- Running totals, which outlive the attempts that they sum.
CREATE TABLE spend (
    day TEXT NOT NULL,
    provider_id TEXT NOT NULL,
    tier TEXT NOT NULL,
    calls INTEGER NOT NULL,
    prompt_tokens INTEGER NOT NULL,
    completion_tokens INTEGER NOT NULL,
    estimated_calls INTEGER NOT NULL,
    cost_usd REAL NOT NULL,
    unpriced_calls INTEGER NOT NULL,
    high_tier_cost_usd REAL NOT NULL,
    high_tier_unpriced_calls INTEGER NOT NULL,
    PRIMARY KEY (day, provider_id, tier)
) WITHOUT ROWID;

-- Estimates for calls whose cost is not known: those in flight, and those that never gave one.
CREATE TABLE reservations (
    key INTEGER PRIMARY KEY,
    task INTEGER NOT NULL,
    root INTEGER NOT NULL,
    in_flight INTEGER NOT NULL,
    day TEXT NOT NULL,
    usd REAL NOT NULL,
    -- What the call may cost beyond that. It is held only while the call is in flight.
    extra_usd REAL NOT NULL
);

CREATE TABLE rests (
    provider_id TEXT PRIMARY KEY,
    until INTEGER NOT NULL,
    class TEXT NOT NULL,
    message TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE writes (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    -- The top-level task that it is part of.
    root INTEGER NOT NULL,
    state TEXT NOT NULL
);
CREATE INDEX writes_by_task ON writes (task);
CREATE INDEX writes_by_state ON writes (state, root);

CREATE TABLE files (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    write INTEGER NOT NULL REFERENCES writes ON DELETE CASCADE,
    path BLOB NOT NULL,
    new_folders INTEGER NOT NULL,
    old_kind TEXT,
    new_kind TEXT,
    -- The mode's bits for the group and for others.
    old_sharing INTEGER,
    new_sharing INTEGER,
    old BLOB,
    new BLOB
);
CREATE INDEX files_by_write ON files (write);

CREATE TABLE conversations (
    key INTEGER PRIMARY KEY,
    workspace BLOB NOT NULL,
    id TEXT NOT NULL,
    at INTEGER NOT NULL,
    -- Orders the conversations of a workspace, whatever the clock does.
    recency INTEGER NOT NULL,
    UNIQUE (workspace, id)
);

CREATE TABLE messages (
    key INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    json TEXT NOT NULL
);
CREATE INDEX messages_by_conversation ON messages (conversation);
