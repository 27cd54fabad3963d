-- This breaks the service, which still reads the old name.
ALTER TABLE orders RENAME COLUMN total TO cents;
