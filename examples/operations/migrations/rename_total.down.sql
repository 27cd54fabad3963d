ALTER TABLE orders RENAME COLUMN cents TO total;
