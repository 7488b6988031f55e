-- DuckDB's SQL for a day of logs, trades and sensors' readings. Every value follows from the row's number.

CREATE MACRO pick(n, salt, choices) AS (hash(n, salt) % choices)::BIGINT;
CREATE MACRO share(n, salt) AS pick(n, salt, 1000000) / 1000000;
-- Low numbers are far likelier than high ones.
CREATE MACRO favour(n, salt, choices) AS floor(pow(share(n, salt), 3) * choices)::BIGINT;
CREATE MACRO one_of(n, salt, choices) AS choices[1 + pick(n, salt, len(choices))];
CREATE MACRO moment(n, total) AS TIMESTAMP '2026-03-02' + to_milliseconds(n * 86400000 // total);
CREATE MACRO ticker(number) AS upper(md5(number::TEXT)[:3].translate('0123456789', 'ghijklmnop')) || number;

CREATE TABLE trades AS
SELECT moment(n, getvariable('rows')) AS time, n AS id, ticker(favour(n, 1, 2000)) AS symbol,
    one_of(n, 2, ['XNYS', 'XNAS', 'BATS', 'IEXG', 'ARCX', 'EDGX']) AS venue, one_of(n, 3, ['buy', 'sell']) AS side,
    round(20 + favour(n, 1, 2000) % 400 + 10 * share(n, 4), 2) AS price, 1 + favour(n, 5, 5000) AS qty,
    'AC-' || (1000000 + pick(n, 6, getvariable('rows') // 5)) AS account,
    CASE WHEN pick(n, 7, 5) > 0 THEN round(share(n, 8) * 3, 4) END AS fee
FROM range(getvariable('rows')) AS numbers(n);

CREATE TABLE quotes AS
SELECT moment(n, getvariable('rows') // 2) AS time, ticker(favour(n, 11, 2000)) AS symbol,
    round(20 + favour(n, 11, 2000) % 400 + 10 * share(n, 12), 2) AS bid, round(bid + 0.01 + share(n, 13), 2) AS ask
FROM range(getvariable('rows') // 2) AS numbers(n);

CREATE TABLE symbols AS
SELECT ticker(n) AS symbol, 'Company ' || md5(n::TEXT)[:12] AS company,
    one_of(n, 21, ['energy', 'health', 'finance', 'retail', 'software', 'transport', 'mining']) AS sector
FROM range(2000) AS numbers(n);

CREATE TABLE sensors AS
SELECT moment(n, getvariable('rows')) AS time, n % 5000 AS sensor, 'site-' || (n % 5000 % 40) AS site,
    CASE WHEN pick(n, 31, 20) > 0 THEN round(-5 + 40 * share(n, 32), 3) END AS temperature,
    CASE WHEN pick(n, 33, 10) > 0 THEN round(100 * share(n, 34), 1) END AS humidity,
    950 + 100 * share(n, 35) * share(n, 36) AS pressure, pick(n, 37, 101) AS battery, pick(n, 38, 50) = 0 AS fault
FROM range(getvariable('rows')) AS numbers(n);

CREATE TABLE logs AS
SELECT moment(n, getvariable('rows') // 2) AS time,
    one_of(n, 41, ['INFO', 'INFO', 'INFO', 'INFO', 'INFO', 'INFO', 'DEBUG', 'DEBUG', 'WARN', 'ERROR']) AS level,
    one_of(n, 42, ['checkout', 'search', 'accounts', 'gateway', 'billing', 'catalog', 'mailer', 'media']) AS service,
    CASE WHEN pick(n, 43, 10) > 0 THEN 'u' || pick(n, 44, getvariable('rows') // 8) END AS visitor,
    one_of(n, 45, [200, 200, 200, 200, 200, 200, 200, 201, 304, 400, 404, 500]) AS status,
    CASE WHEN pick(n, 46, 25) > 0 THEN round(2000 * pow(share(n, 47), 4), 3) END AS latency,
    '/api/v' || (1 + pick(n, 48, 3)) || '/' || one_of(n, 49, ['items', 'carts', 'users', 'orders', 'reviews']) || '/'
        || favour(n, 50, 20000) AS path,
    one_of(n, 51, ['request served from the primary', 'cache miss, so the page was rendered afresh',
        'upstream timeout while waiting for the reply', 'retrying after the connection was reset',
        'token accepted', 'slow query on the replica, which is "lagging"']) || ' trace=' || md5(n::TEXT)
        || ' attempt=' || (1 + favour(n, 52, 5)) || ' peer=10.' || pick(n, 53, 4) || '.' || pick(n, 54, 256) || '.'
        || pick(n, 55, 256) AS message,
    {'bytes': favour(n, 56, 900000), 'geo': {'country': one_of(n, 57, ['DE', 'US', 'BR', 'IN', 'JP', 'NG', 'FR']),
        'city': 'city-' || favour(n, 58, 300)}} AS request,
    [one_of(n, 59, ['web', 'ios', 'android']), 'build-' || pick(n, 60, 12), 'canary'][:1 + pick(n, 61, 3)] AS tags
FROM range(getvariable('rows') // 2) AS numbers(n);

CREATE TABLE access AS
SELECT format('10.{}.{}.{} - - [{} +0000] "{} {} HTTP/1.1" {} {} "{}" "{}"',
    favour(rowid, 71, 8), pick(rowid, 72, 100), pick(rowid, 73, 256), strftime(time, '%d/%b/%Y:%H:%M:%S'),
    one_of(rowid, 74, ['GET', 'GET', 'GET', 'POST', 'PUT']), path, status, request.bytes,
    one_of(rowid, 75, ['-', 'https://shop.example/', 'https://shop.example/search?q=lamps']),
    one_of(rowid, 76, ['curl/8.5.0', 'Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0',
        'Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) Mobile/15E148 Safari/604.1', 'examplebot/2.1'])) AS line
FROM logs;
