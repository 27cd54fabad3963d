-- The lock waits for a change that is still under way on the server, so that "no" can be trusted.
\set QUIET on
BEGIN;
LOCK orders IN ACCESS SHARE MODE;
SELECT attname FROM pg_attribute WHERE attrelid = 'orders'::regclass AND NOT attisdropped;
COMMIT;
