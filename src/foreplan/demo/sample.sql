-- Sample data. None of these candidates exists, and a "letter" is only a row in a table.

CREATE TABLE candidates (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    years INTEGER NOT NULL,        -- of experience
    clear INTEGER NOT NULL,        -- what the background check will find
    check_seconds REAL NOT NULL,   -- and how long it will take
    withdrawn INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE band (low INTEGER, mid INTEGER, high INTEGER);
CREATE TABLE checks (key TEXT PRIMARY KEY, candidate TEXT NOT NULL, clear INTEGER NOT NULL);
CREATE TABLE letters (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    kind TEXT NOT NULL,
    candidate TEXT NOT NULL,
    salary INTEGER,
    revoked INTEGER NOT NULL DEFAULT 0
);

INSERT INTO band VALUES (80000, 95000, 110000);

-- C1 to C30. Every fifth lacks experience, and the checks of C2, C6, C10 and so on are not clear.
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 30)
INSERT INTO candidates (id, name, years, clear, check_seconds)
SELECT 'C' || n, 'Sample candidate ' || n, 2 + n % 5, n % 4 != 2, CASE WHEN n <= 2 THEN 2 ELSE 0 END
FROM numbers;
