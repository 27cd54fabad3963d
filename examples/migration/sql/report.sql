SELECT count(*), sum(cents) FROM orders;
