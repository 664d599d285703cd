-- Made-up orders, for SQLite. Prices are text, since it has no exact decimals.
CREATE TABLE orders (id TEXT PRIMARY KEY, delivered TEXT NOT NULL);
CREATE TABLE items (order_id TEXT NOT NULL REFERENCES orders, name TEXT NOT NULL, price TEXT NOT NULL, qty INTEGER NOT NULL);

INSERT INTO orders VALUES ('B-1', date('now', '-3 days')), ('B-2', date('now', '-9 days')), ('B-3', date('now', '-200 days'));
INSERT INTO items VALUES
    ('B-1', 'mug', '12.90', 4), ('B-1', 'tray', '19.99', 1),
    ('B-2', 'lamp', '149.00', 1), ('B-2', 'bulb', '4.35', 2),
    ('B-3', 'vase', '35.50', 1);
