CREATE TABLE IF NOT EXISTS policy (refund_days INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY,
    address TEXT NOT NULL,
    delivered_on TEXT,
    accepts_texts INTEGER NOT NULL DEFAULT 1
);
CREATE TABLE IF NOT EXISTS items (
    order_id TEXT NOT NULL REFERENCES orders,
    name TEXT NOT NULL,
    cents INTEGER NOT NULL
);
-- Like most payment gateways, it would pay one order twice if asked twice.
CREATE TABLE IF NOT EXISTS payments (
    id INTEGER PRIMARY KEY,
    order_id TEXT NOT NULL REFERENCES orders,
    cents INTEGER NOT NULL,
    key TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS texts (order_id TEXT NOT NULL REFERENCES orders, message TEXT NOT NULL);

INSERT INTO policy SELECT 30 WHERE NOT EXISTS (SELECT * FROM policy);
