CREATE TABLE readings (meter TEXT, month TEXT, day INTEGER, kwh TEXT);
CREATE TABLE statements (meter TEXT, month TEXT, amount TEXT);

INSERT INTO readings VALUES ('M-1', '2027-01', 1, '40.1'), ('M-1', '2027-01', 2, '40.1'), ('M-1', '2027-01', 3, '40.2');
