-- A row could arrive between Foreplan's last look and this lock, so the database looks once more.
BEGIN;
ALTER TABLE orders ADD CONSTRAINT copied CHECK (cents IS NOT DISTINCT FROM total * 100);
ALTER TABLE orders DROP CONSTRAINT copied, DROP COLUMN total;
COMMIT;
