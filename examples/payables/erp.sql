-- I-1 matches. I-2 is I-1 sent again. I-3 matches, but its supplier's account has been changed.
CREATE TABLE suppliers (id TEXT PRIMARY KEY, account TEXT, verified_account TEXT, changed_by TEXT);
CREATE TABLE order_lines (order_id TEXT, supplier TEXT, currency TEXT, item TEXT, price TEXT);
CREATE TABLE receipts (id INTEGER PRIMARY KEY, order_id TEXT, item TEXT, qty INTEGER);
CREATE TABLE invoices (id TEXT PRIMARY KEY, supplier TEXT, number TEXT, order_id TEXT, currency TEXT, total TEXT);
CREATE TABLE invoice_lines (invoice TEXT, line INTEGER, item TEXT, qty INTEGER, price TEXT);

INSERT INTO suppliers VALUES ('S-1', 'ACC-1', 'ACC-1', NULL), ('S-2', 'ACC-9', 'ACC-2', 'clerk');
INSERT INTO order_lines VALUES ('O-1', 'S-1', 'EUR', 'bolt', '0.15'), ('O-2', 'S-2', 'JPY', 'gasket', '87.5');
INSERT INTO receipts VALUES (1, 'O-1', 'bolt', 666), (2, 'O-2', 'gasket', 11);
INSERT INTO invoices VALUES
    ('I-1', 'S-1', 'INV-0042', 'O-1', 'EUR', '50.35'), ('I-2', 'S-1', 'inv 0042', 'O-1', 'EUR', '50.35'),
    ('I-3', 'S-2', '7', 'O-2', 'JPY', '963');
INSERT INTO invoice_lines VALUES ('I-1', 1, 'bolt', 333, '0.1512'), ('I-2', 1, 'bolt', 333, '0.1512'), ('I-3', 1, 'gasket', 11, '87.5');
