CREATE TABLE IF NOT EXISTS customers AS
SELECT 'C-1' AS id, 0 AS vip, 'email' AS contact
UNION VALUES ('C-2', 1, 'sms'), ('C-3', 0, 'none');

CREATE TABLE IF NOT EXISTS orders AS
SELECT 'A-1' AS id, 'kettle' AS item, '59.00' AS total, 3 AS days_since_delivery
UNION VALUES
    ('A-2', 'boots', '120.00', 12),
    ('A-3', 'coat', '240.00', 30),
    ('A-4', '保温杯', '35.00', 31);

CREATE TABLE IF NOT EXISTS tickets AS
SELECT 'T-1' AS id, 'A-1' AS order_id, 'C-1' AS customer_id, 'The kettle leaks.' AS text, NULL AS answer
UNION VALUES
    ('T-2', 'A-2', 'C-3', 'The boots are fine, but I do not like the colour.', NULL),
    ('T-3', 'A-3', 'C-2', 'I would like to return the coat.', NULL),
    ('T-4', 'A-4', 'C-1', '杯子漏水，请退款。', NULL);

CREATE TABLE IF NOT EXISTS policy AS
SELECT '' AS item, 'An item is faulty if it is broken or does not work.' AS text
UNION VALUES ('boots', 'Boots of the wrong size or colour are unwanted, not faulty.');

-- Like most payment gateways, it would pay one order twice if asked twice.
CREATE TABLE IF NOT EXISTS payments (order_id TEXT, amount TEXT, key TEXT);
CREATE TABLE IF NOT EXISTS outbox (channel TEXT, customer_id TEXT, message TEXT);
