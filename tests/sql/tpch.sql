-- q1: pricing summary
SELECT l_returnflag, l_linestatus, sum(l_quantity) AS quantity, sum(l_extendedprice) AS base_price,
    sum(l_extendedprice * (1 - l_discount)) AS discounted, sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS charged,
    avg(l_quantity) AS mean_quantity, avg(l_extendedprice) AS mean_price, avg(l_discount) AS mean_discount, count(*) AS items
FROM lineitem
WHERE l_shipdate <= DATE '1998-12-01' - INTERVAL '90' DAY
GROUP BY l_returnflag, l_linestatus
ORDER BY l_returnflag, l_linestatus;

-- q2: the cheapest supplier of each part in a region
SELECT s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
FROM part, supplier, partsupp, nation, region
WHERE p_size = 15 AND p_type LIKE '%BRASS' AND r_name = 'EUROPE'
    AND ps_partkey = p_partkey AND ps_suppkey = s_suppkey AND n_nationkey = s_nationkey AND r_regionkey = n_regionkey
    AND ps_supplycost = (
        SELECT min(ps_supplycost) FROM partsupp, supplier, nation, region
        WHERE ps_partkey = p_partkey AND r_name = 'EUROPE'
            AND ps_suppkey = s_suppkey AND n_nationkey = s_nationkey AND r_regionkey = n_regionkey)
ORDER BY s_acctbal DESC, n_name, s_name, p_partkey
LIMIT 100;

-- q3: the most valuable orders that have not been shipped
SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)) AS revenue, o_orderdate, o_shippriority
FROM customer, orders, lineitem
WHERE o_custkey = c_custkey AND o_orderkey = l_orderkey
    AND c_mktsegment = 'BUILDING' AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
GROUP BY l_orderkey, o_orderdate, o_shippriority
ORDER BY revenue DESC, o_orderdate
LIMIT 10;

-- q4: a quarter's orders with a late item, by priority
SELECT o_orderpriority, count(*) AS late_orders
FROM orders
WHERE o_orderdate >= DATE '1993-07-01' AND o_orderdate < DATE '1993-07-01' + INTERVAL '3' MONTH
    AND EXISTS (SELECT * FROM lineitem WHERE l_orderkey = o_orderkey AND l_receiptdate > l_commitdate)
GROUP BY o_orderpriority
ORDER BY o_orderpriority;

-- q5: revenue from local suppliers
SELECT n_name, sum(l_extendedprice * (1 - l_discount)) AS revenue
FROM customer, orders, lineitem, supplier, nation, region
WHERE o_custkey = c_custkey AND o_orderkey = l_orderkey AND s_suppkey = l_suppkey
    AND s_nationkey = c_nationkey AND n_nationkey = s_nationkey AND r_regionkey = n_regionkey
    AND r_name = 'ASIA' AND o_orderdate >= DATE '1994-01-01' AND o_orderdate < DATE '1994-01-01' + INTERVAL '1' YEAR
GROUP BY n_name
ORDER BY revenue DESC;

-- q6: what some discounts cost
SELECT sum(l_extendedprice * l_discount) AS revenue
FROM lineitem
WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1994-01-01' + INTERVAL '1' YEAR
    AND l_quantity < 24 AND l_discount BETWEEN 0.06 - 0.01 AND 0.06 + 0.01;

-- q7: shipments between two nations
SELECT seller, buyer, shipped_in, sum(volume) AS revenue
FROM (
    SELECT sn.n_name AS seller, cn.n_name AS buyer, extract(year FROM l_shipdate) AS shipped_in,
        l_extendedprice * (1 - l_discount) AS volume
    FROM supplier, lineitem, orders, customer, nation sn, nation cn
    WHERE l_suppkey = s_suppkey AND l_orderkey = o_orderkey AND o_custkey = c_custkey
        AND sn.n_nationkey = s_nationkey AND cn.n_nationkey = c_nationkey
        AND ((sn.n_name = 'FRANCE' AND cn.n_name = 'GERMANY') OR (sn.n_name = 'GERMANY' AND cn.n_name = 'FRANCE'))
        AND l_shipdate BETWEEN DATE '1995-01-01' AND DATE '1996-12-31') AS shipments
GROUP BY seller, buyer, shipped_in
ORDER BY seller, buyer, shipped_in;

-- q8: a nation's share of a market
SELECT ordered_in, sum(CASE WHEN seller = 'BRAZIL' THEN volume ELSE 0 END) / sum(volume) AS share
FROM (
    SELECT extract(year FROM o_orderdate) AS ordered_in, l_extendedprice * (1 - l_discount) AS volume, sn.n_name AS seller
    FROM part, supplier, lineitem, orders, customer, nation cn, nation sn, region
    WHERE l_partkey = p_partkey AND l_suppkey = s_suppkey AND l_orderkey = o_orderkey AND o_custkey = c_custkey
        AND cn.n_nationkey = c_nationkey AND r_regionkey = cn.n_regionkey AND sn.n_nationkey = s_nationkey
        AND r_name = 'AMERICA' AND p_type = 'ECONOMY ANODIZED STEEL'
        AND o_orderdate BETWEEN DATE '1995-01-01' AND DATE '1996-12-31') AS sales
GROUP BY ordered_in
ORDER BY ordered_in;

-- q9: the profit on a line of parts
SELECT seller, ordered_in, sum(amount) AS profit
FROM (
    SELECT n_name AS seller, extract(year FROM o_orderdate) AS ordered_in,
        l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity AS amount
    FROM part, supplier, lineitem, partsupp, orders, nation
    WHERE l_suppkey = s_suppkey AND l_suppkey = ps_suppkey AND l_partkey = ps_partkey AND l_partkey = p_partkey
        AND l_orderkey = o_orderkey AND n_nationkey = s_nationkey AND p_name LIKE '%green%') AS sales
GROUP BY seller, ordered_in
ORDER BY seller, ordered_in DESC;

-- q10: the customers who returned the most
SELECT c_custkey, c_name, sum(l_extendedprice * (1 - l_discount)) AS revenue, c_acctbal, n_name, c_address, c_phone, c_comment
FROM customer, orders, lineitem, nation
WHERE o_custkey = c_custkey AND o_orderkey = l_orderkey AND n_nationkey = c_nationkey AND l_returnflag = 'R'
    AND o_orderdate >= DATE '1993-10-01' AND o_orderdate < DATE '1993-10-01' + INTERVAL '3' MONTH
GROUP BY c_custkey, c_name, c_acctbal, c_phone, n_name, c_address, c_comment
ORDER BY revenue DESC
LIMIT 20;

-- q11: the most valuable stock of a nation
SELECT ps_partkey, sum(ps_supplycost * ps_availqty) AS value
FROM partsupp, supplier, nation
WHERE s_suppkey = ps_suppkey AND n_nationkey = s_nationkey AND n_name = 'GERMANY'
GROUP BY ps_partkey
HAVING sum(ps_supplycost * ps_availqty) > (
    SELECT sum(ps_supplycost * ps_availqty) * 0.0001 FROM partsupp, supplier, nation
    WHERE s_suppkey = ps_suppkey AND n_nationkey = s_nationkey AND n_name = 'GERMANY')
ORDER BY value DESC, ps_partkey;

-- q12: late items by the way of shipping
SELECT l_shipmode,
    sum(CASE WHEN o_orderpriority = '1-URGENT' OR o_orderpriority = '2-HIGH' THEN 1 ELSE 0 END) AS urgent,
    sum(CASE WHEN o_orderpriority <> '1-URGENT' AND o_orderpriority <> '2-HIGH' THEN 1 ELSE 0 END) AS others
FROM orders, lineitem
WHERE l_orderkey = o_orderkey AND l_shipmode IN ('MAIL', 'SHIP') AND l_shipdate < l_commitdate AND l_commitdate < l_receiptdate
    AND l_receiptdate >= DATE '1994-01-01' AND l_receiptdate < DATE '1994-01-01' + INTERVAL '1' YEAR
GROUP BY l_shipmode
ORDER BY l_shipmode;

-- q13: customers by their number of orders
SELECT placed, count(*) AS customers
FROM (
    SELECT c_custkey, count(o_orderkey)
    FROM customer LEFT OUTER JOIN orders ON o_custkey = c_custkey AND o_comment NOT LIKE '%special%requests%'
    GROUP BY c_custkey) AS counted (c_custkey, placed)
GROUP BY placed
ORDER BY customers DESC, placed DESC;

-- q14: the share of promoted parts in a month
SELECT 100.00 * sum(CASE WHEN p_type LIKE 'PROMO%' THEN l_extendedprice * (1 - l_discount) ELSE 0 END)
    / sum(l_extendedprice * (1 - l_discount)) AS promoted
FROM lineitem, part
WHERE p_partkey = l_partkey AND l_shipdate >= DATE '1995-09-01' AND l_shipdate < DATE '1995-09-01' + INTERVAL '1' MONTH;

-- q15: the top supplier of a quarter
CREATE VIEW takings (supplier_key, revenue) AS
    SELECT l_suppkey, sum(l_extendedprice * (1 - l_discount)) FROM lineitem
    WHERE l_shipdate >= DATE '1996-01-01' AND l_shipdate < DATE '1996-01-01' + INTERVAL '3' MONTH
    GROUP BY l_suppkey;
SELECT s_suppkey, s_name, s_address, s_phone, revenue
FROM supplier, takings
WHERE supplier_key = s_suppkey AND revenue = (SELECT max(revenue) FROM takings)
ORDER BY s_suppkey;

-- q16: how many suppliers have each kind of part
SELECT p_brand, p_type, p_size, count(DISTINCT ps_suppkey) AS suppliers
FROM partsupp, part
WHERE ps_partkey = p_partkey AND p_brand <> 'Brand#45' AND p_type NOT LIKE 'MEDIUM POLISHED%'
    AND p_size IN (49, 14, 23, 45, 19, 3, 36, 9)
    AND ps_suppkey NOT IN (SELECT s_suppkey FROM supplier WHERE s_comment LIKE '%Customer%Complaints%')
GROUP BY p_brand, p_type, p_size
ORDER BY suppliers DESC, p_brand, p_type, p_size;

-- q17: the yearly revenue from small orders
SELECT sum(l_extendedprice) / 7.0 AS yearly
FROM lineitem, part
WHERE l_partkey = p_partkey AND p_brand = 'Brand#23' AND p_container = 'MED BOX'
    AND l_quantity < (SELECT 0.2 * avg(l_quantity) FROM lineitem WHERE l_partkey = p_partkey);

-- q18: the largest orders
SELECT c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum(l_quantity) AS quantity
FROM customer, orders, lineitem
WHERE o_custkey = c_custkey AND l_orderkey = o_orderkey
    AND o_orderkey IN (SELECT l_orderkey FROM lineitem GROUP BY l_orderkey HAVING sum(l_quantity) > 300)
GROUP BY c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice
ORDER BY o_totalprice DESC, o_orderdate
LIMIT 100;

-- q19: the revenue from three kinds of part that were flown and handed over
SELECT sum(l_extendedprice * (1 - l_discount)) AS revenue
FROM lineitem, part
WHERE (l_partkey = p_partkey AND l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON'
        AND p_brand = 'Brand#12' AND p_container IN ('SM CASE', 'SM BOX', 'SM PACK', 'SM PKG')
        AND l_quantity >= 1 AND l_quantity <= 1 + 10 AND p_size BETWEEN 1 AND 5)
    OR (l_partkey = p_partkey AND l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON'
        AND p_brand = 'Brand#23' AND p_container IN ('MED BAG', 'MED BOX', 'MED PKG', 'MED PACK')
        AND l_quantity >= 10 AND l_quantity <= 10 + 10 AND p_size BETWEEN 1 AND 10)
    OR (l_partkey = p_partkey AND l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON'
        AND p_brand = 'Brand#34' AND p_container IN ('LG CASE', 'LG BOX', 'LG PACK', 'LG PKG')
        AND l_quantity >= 20 AND l_quantity <= 20 + 10 AND p_size BETWEEN 1 AND 15);

-- q20: suppliers with too much of some parts
SELECT s_name, s_address
FROM supplier, nation
WHERE n_nationkey = s_nationkey AND n_name = 'CANADA' AND s_suppkey IN (
    SELECT ps_suppkey FROM partsupp
    WHERE ps_partkey IN (SELECT p_partkey FROM part WHERE p_name LIKE 'forest%') AND ps_availqty > (
        SELECT 0.5 * sum(l_quantity) FROM lineitem
        WHERE l_partkey = ps_partkey AND l_suppkey = ps_suppkey
            AND l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1994-01-01' + INTERVAL '1' YEAR))
ORDER BY s_name;

-- q21: suppliers who alone kept an order waiting
SELECT s_name, count(*) AS kept_waiting
FROM supplier, lineitem own, orders, nation
WHERE own.l_suppkey = s_suppkey AND own.l_orderkey = o_orderkey AND n_nationkey = s_nationkey
    AND n_name = 'SAUDI ARABIA' AND o_orderstatus = 'F' AND own.l_receiptdate > own.l_commitdate
    AND EXISTS (SELECT * FROM lineitem other WHERE other.l_orderkey = own.l_orderkey AND other.l_suppkey <> own.l_suppkey)
    AND NOT EXISTS (
        SELECT * FROM lineitem late
        WHERE late.l_orderkey = own.l_orderkey AND late.l_suppkey <> own.l_suppkey AND late.l_receiptdate > late.l_commitdate)
GROUP BY s_name
ORDER BY kept_waiting DESC, s_name
LIMIT 100;

-- q22: well-off customers who have never ordered
SELECT country, count(*) AS customers, sum(c_acctbal) AS balance
FROM (
    SELECT substring(c_phone FROM 1 FOR 2) AS country, c_acctbal
    FROM customer
    WHERE substring(c_phone FROM 1 FOR 2) IN ('13', '31', '23', '29', '30', '18', '17')
        AND NOT EXISTS (SELECT * FROM orders WHERE o_custkey = c_custkey)
        AND c_acctbal > (
            SELECT avg(c_acctbal) FROM customer
            WHERE c_acctbal > 0.00 AND substring(c_phone FROM 1 FOR 2) IN ('13', '31', '23', '29', '30', '18', '17'))) AS prospects
GROUP BY country
ORDER BY country;
