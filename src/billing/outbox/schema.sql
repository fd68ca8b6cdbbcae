-- Format 1. Times are epoch seconds.

CREATE TABLE state (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    start INTEGER NOT NULL, -- runs that ended earlier are not ours to send
    forgotten_before INTEGER NOT NULL DEFAULT 0, -- runs that ended earlier may be missing from `seen`
    cluster TEXT,
    destination TEXT NOT NULL, -- JSON; it names the token's file, and never holds the token
    remembered INTEGER NOT NULL DEFAULT 0, -- the rows of `seen`
    held INTEGER NOT NULL DEFAULT 0, -- the rows of `waiting` and `rejected`
    sent INTEGER NOT NULL DEFAULT 0,
    looked_at INTEGER, -- when the source last answered
    paused_until INTEGER NOT NULL DEFAULT 0, -- the endpoint's Retry-After
    error TEXT,
    error_time INTEGER
) STRICT;

-- Each run that has been queued.
CREATE TABLE seen (
    submit INTEGER NOT NULL,
    job_id INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    PRIMARY KEY (submit, job_id)
) STRICT, WITHOUT ROWID;

-- Runs of which Slurm has recorded the end and not yet the rest, and since when they have been seen so.
CREATE TABLE incomplete (
    submit INTEGER NOT NULL,
    job_id INTEGER NOT NULL,
    since INTEGER NOT NULL,
    PRIMARY KEY (submit, job_id)
) STRICT, WITHOUT ROWID;

-- An id is never used again, so the sender finds new rows after the last one that it took.
CREATE TABLE waiting (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL,
    queued INTEGER NOT NULL,
    body TEXT NOT NULL
) STRICT;

CREATE TABLE rejected (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    body TEXT NOT NULL,
    answer TEXT NOT NULL
) STRICT;

-- What the job table held, by time of ending, when each part of it was last read.
CREATE TABLE tallies (
    start INTEGER PRIMARY KEY,
    runs INTEGER NOT NULL,
    digest INTEGER NOT NULL
) STRICT;
