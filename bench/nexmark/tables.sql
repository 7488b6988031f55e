CREATE TABLE person (
    id BIGINT, name STRING, email STRING, card STRING, city STRING, state STRING, millis BIGINT, extra STRING,
    ts AS TO_TIMESTAMP_LTZ(millis, 3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '$EVENTS/person');

CREATE TABLE auction (
    id BIGINT, item STRING, description STRING, opening BIGINT, reserve BIGINT, millis BIGINT, expiry_millis BIGINT,
    seller BIGINT, category BIGINT, extra STRING, expires AS TO_TIMESTAMP_LTZ(expiry_millis, 3),
    ts AS TO_TIMESTAMP_LTZ(millis, 3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '$EVENTS/auction');

CREATE TABLE bid (
    auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, millis BIGINT, extra STRING,
    ts AS TO_TIMESTAMP_LTZ(millis, 3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '$EVENTS/bid');

CREATE TABLE arriving_bid (
    auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, millis BIGINT, extra STRING,
    arrival_time AS PROCTIME()
) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '$EVENTS/bid');

CREATE TABLE side (code BIGINT, label STRING) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '$EVENTS/side.csv');
