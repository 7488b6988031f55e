-- q0: every bid
SELECT auction, bidder, price, ts, extra FROM bid;

-- q1: bids in euros
SELECT auction, bidder, CAST(0.908 AS DECIMAL(4, 3)) * price AS euros, ts, extra FROM bid;

-- q2: the bids of a few auctions
SELECT auction, price FROM bid WHERE mod(auction, 123) = 0;

-- q3: who sells in one category, in three states
SELECT p.name, p.city, p.state, a.id
FROM auction a JOIN person p ON a.seller = p.id
WHERE a.category = 10 AND p.state IN ('or', 'id', 'ca');

-- q4: the mean closing price of each category
SELECT category, avg(CAST(closing AS DOUBLE)) AS mean
FROM (
    SELECT a.category, max(b.price) AS closing
    FROM auction a JOIN bid b ON a.id = b.auction AND b.ts BETWEEN a.ts AND a.expires
    GROUP BY a.id, a.category
) closed
GROUP BY category;

-- q5: the auctions with the most bids in the last ten seconds
WITH counts AS (
    SELECT auction, window_start, window_end, count(*) AS bids
    FROM TABLE(HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
    GROUP BY auction, window_start, window_end
)
SELECT c.auction, c.bids, c.window_end
FROM counts c JOIN (SELECT window_start, window_end, max(bids) AS most FROM counts GROUP BY window_start, window_end) m
ON c.window_start = m.window_start AND c.window_end = m.window_end AND c.bids >= m.most;

-- q6: each seller's mean closing price over their last ten auctions
SELECT seller, id, avg(closing) OVER (PARTITION BY seller ORDER BY expires, id ROWS 9 PRECEDING) AS mean
FROM (
    SELECT a.id, a.seller, a.expires, max(b.price) AS closing
    FROM auction a JOIN bid b ON a.id = b.auction AND b.ts BETWEEN a.ts AND a.expires
    GROUP BY a.id, a.seller, a.expires
) closed;

-- q7: the highest bids of every ten seconds
SELECT b.auction, b.price, b.bidder, b.ts, b.extra
FROM bid b JOIN (
    SELECT window_start, window_end, max(price) AS most
    FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECOND))
    GROUP BY window_start, window_end
) m ON b.price = m.most AND b.ts >= m.window_start AND b.ts < m.window_end;

-- q8: people who sell in the same ten seconds as they join
SELECT p.id, p.name, p.window_start
FROM (
    SELECT id, name, window_start, window_end
    FROM TABLE(TUMBLE(TABLE person, DESCRIPTOR(ts), INTERVAL '10' SECOND))
    GROUP BY id, name, window_start, window_end
) p JOIN (
    SELECT seller, window_start, window_end
    FROM TABLE(TUMBLE(TABLE auction, DESCRIPTOR(ts), INTERVAL '10' SECOND))
    GROUP BY seller, window_start, window_end
) a ON p.id = a.seller AND p.window_start = a.window_start AND p.window_end = a.window_end;

-- q9: each auction with its winning bid
SELECT id, item, description, opening, reserve, expires, seller, category, extra, bidder, price, bid_ts, bid_extra
FROM (
    SELECT a.*, b.bidder, b.price, b.ts AS bid_ts, b.extra AS bid_extra,
        row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.ts, b.extra) AS place
    FROM auction a JOIN bid b ON a.id = b.auction AND b.ts BETWEEN a.ts AND a.expires
) ranked
WHERE place <= 1;

-- q10: every bid, with the day and minute to file it under
SELECT auction, bidder, price, ts, extra, DATE_FORMAT(ts, 'yyyy-MM-dd') AS on_day, DATE_FORMAT(ts, 'HH:mm') AS at_minute FROM bid;

-- q11: the bids in each bidder's sessions
SELECT bidder, count(*) AS bids, window_start, window_end
FROM TABLE(SESSION(TABLE bid PARTITION BY bidder, DESCRIPTOR(ts), INTERVAL '10' SECOND))
GROUP BY bidder, window_start, window_end;

-- q12: each bidder's bids in ten seconds of the clock
SELECT bidder, count(*) AS bids, window_start, window_end
FROM TABLE(TUMBLE(TABLE arriving_bid, DESCRIPTOR(arrival_time), INTERVAL '10' SECOND))
GROUP BY bidder, window_start, window_end;

-- q13: bids with a label from a table at rest
SELECT b.auction, b.bidder, b.price, b.ts, s.label FROM bid b JOIN side s ON mod(b.auction, 10000) = s.code;

-- q14: several things worked out for the larger bids
SELECT auction, bidder, CAST(0.908 AS DECIMAL(4, 3)) * price AS euros,
    CASE WHEN hour(ts) BETWEEN 8 AND 18 THEN 'day' WHEN hour(ts) <= 6 OR hour(ts) >= 20 THEN 'night' ELSE 'other' END AS shift,
    ts, extra, char_length(extra) - char_length(replace(extra, 'c', '')) AS cs
FROM bid
WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000;

-- q15: each day's bids, bidders and auctions, by price
SELECT DATE_FORMAT(ts, 'yyyy-MM-dd') AS on_day,
    count(*) AS bids,
    count(*) FILTER (WHERE price < 10000) AS low_bids,
    count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
    count(*) FILTER (WHERE price >= 1000000) AS high_bids,
    count(DISTINCT bidder) AS bidders,
    count(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders,
    count(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bidders,
    count(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS high_bidders,
    count(DISTINCT auction) AS auctions,
    count(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions,
    count(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_auctions,
    count(DISTINCT auction) FILTER (WHERE price >= 1000000) AS high_auctions
FROM bid
GROUP BY DATE_FORMAT(ts, 'yyyy-MM-dd');

-- q16: the same for each channel
SELECT channel, DATE_FORMAT(ts, 'yyyy-MM-dd') AS on_day, max(DATE_FORMAT(ts, 'HH:mm')) AS latest,
    count(*) AS bids,
    count(*) FILTER (WHERE price < 10000) AS low_bids,
    count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
    count(*) FILTER (WHERE price >= 1000000) AS high_bids,
    count(DISTINCT bidder) AS bidders,
    count(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders,
    count(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bidders,
    count(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS high_bidders,
    count(DISTINCT auction) AS auctions,
    count(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions,
    count(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_auctions,
    count(DISTINCT auction) FILTER (WHERE price >= 1000000) AS high_auctions
FROM bid
GROUP BY channel, DATE_FORMAT(ts, 'yyyy-MM-dd');

-- q17: each auction's bids and prices on each day
SELECT auction, DATE_FORMAT(ts, 'yyyy-MM-dd') AS on_day, count(*) AS bids,
    count(*) FILTER (WHERE price < 10000) AS low,
    count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle,
    count(*) FILTER (WHERE price >= 1000000) AS high,
    min(price) AS lowest, max(price) AS highest, avg(CAST(price AS DOUBLE)) AS mean, sum(price) AS total
FROM bid
GROUP BY auction, DATE_FORMAT(ts, 'yyyy-MM-dd');

-- q18: each bidder's last bid in each auction
SELECT auction, bidder, price, channel, url, ts, extra
FROM (SELECT *, row_number() OVER (PARTITION BY bidder, auction ORDER BY ts DESC, extra) AS place FROM bid) ranked
WHERE place <= 1;

-- q19: each auction's ten highest bids
SELECT auction, bidder, price, ts, place
FROM (SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, ts, bidder) AS place FROM bid) ranked
WHERE place <= 10;

-- q20: the bids of one category, with their auctions
SELECT b.auction, b.bidder, b.price, b.channel, b.url, b.ts, b.extra,
    a.item, a.description, a.opening, a.reserve, a.ts AS opened, a.expires, a.seller, a.extra AS auction_extra
FROM bid b JOIN auction a ON b.auction = a.id
WHERE a.category = 10;

-- q21: bids with the id of their channel
SELECT auction, bidder, price, channel,
    CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
        ELSE regexp_extract(url, '(&|^)channel_id=([^&]*)', 2) END AS channel_id
FROM bid
WHERE regexp_extract(url, '(&|^)channel_id=([^&]*)', 2) IS NOT NULL
    OR lower(channel) IN ('apple', 'google', 'facebook', 'baidu');

-- q22: bids with the folders of their address
SELECT auction, bidder, price, channel,
    SPLIT_INDEX(url, '/', 3) AS first_folder, SPLIT_INDEX(url, '/', 4) AS second_folder, SPLIT_INDEX(url, '/', 5) AS third_folder
FROM bid;
