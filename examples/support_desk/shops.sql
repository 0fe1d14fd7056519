CREATE TABLE IF NOT EXISTS articles (title TEXT PRIMARY KEY, tenant TEXT, text TEXT);
CREATE TABLE IF NOT EXISTS orders (
    tenant TEXT, id TEXT, customer TEXT, item TEXT, replaced INTEGER, PRIMARY KEY (tenant, id)
);

INSERT OR IGNORE INTO articles VALUES
    ('Damaged bicycle parts', 'spokes', 'A part that arrives broken, bent or cracked is replaced free.'),
    ('Delivery of bicycle parts', 'spokes', 'Delivery takes two working days.'),
    ('Damaged lamps', 'lumen', 'A lamp that arrives broken or cracked is replaced. Keep the box.'),
    ('Delivery of lamps', 'lumen', 'Delivery takes a week, since each lamp is made to order.');

-- Both shops have an order A-1042.
INSERT OR IGNORE INTO orders VALUES
    ('spokes', 'A-1042', 'customer', 'rear wheel', 0),
    ('lumen', 'A-1042', 'customer', 'desk lamp', 0);
