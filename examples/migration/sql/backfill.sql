-- Each batch commits, so no lock is held for long, and a second try writes only what is left.
DO $$
DECLARE
    reached bigint := 0;
    next bigint;
BEGIN
    LOOP
        SELECT max(id) INTO next FROM (SELECT id FROM orders WHERE id > reached ORDER BY id LIMIT 1000) AS batch;
        EXIT WHEN next IS NULL;
        UPDATE orders SET cents = total * 100
        WHERE id > reached AND id <= next AND cents IS DISTINCT FROM total * 100;
        COMMIT;
        reached := next;
    END LOOP;
END $$;
