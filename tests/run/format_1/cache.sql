PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE entries (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "entries" VALUES('e80a42c8382817816e406de303d8b675','{"format": 1, "model": "openai/pinned", "calls": [["call_1", "a", "{\"city\": \"Łódź\"}"]], "stop_reason": "tool_calls", "input_tokens": 10, "output_tokens": 5, "cost": 0.25, "latency": 0.1, "served": "scripted", "host": "127.0.0.1:9", "date": "2027-01-02"}');
CREATE TABLE recordings (stamp TEXT PRIMARY KEY);
COMMIT;
