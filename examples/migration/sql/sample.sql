CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, total numeric(12, 2) NOT NULL);
INSERT INTO orders (total) SELECT n / 100.0 FROM generate_series(1, 5000) AS n;
