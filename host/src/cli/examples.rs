//! What each command's help starts with.

pub const HOST: &str = "\
Examples:
  host run --input trips.csv --time pickup --key borough --window tumbling:1d --agg sum:fare
  host run --plugin generator --window sliding:30s/10s --agg sum:n --ui 8080
  host new my-parser --role extractor
  host run --help";

pub const RUN: &str = "\
Examples:
  host run --input trips.csv --time pickup --key borough --window tumbling:1d --agg sum:fare
  host run --input app.jsonl --follow --time at --where 'status >= 500' --window sliding:5m/1m
  host run --input app.log --plugin my_parser.wasm --window session:5m --format json
  host run --plugin generator --window sliding:30s/10s --agg sum:n --format line
  host run job.toml --checkpoint saved/ --ui 8080
  host run job.sql --var DAY=2024-03-01";

pub const SQL: &str = r#"Examples:
  host sql "SELECT window_end, count(*) FROM TUMBLE('log.csv', ts, INTERVAL '1 hour') GROUP BY ALL"
  host sql "SELECT * FROM 'orders.csv' o JOIN 'users.csv' u ON o.user = u.id" --format json
  host sql "DESCRIBE 'orders.csv'"
  host sql --table orders=orders.parquet"#;

pub const EXPLAIN: &str = "\
Examples:
  host explain --plugin generator --window sliding:30s/10s --agg sum:n
  host explain job.toml --as mermaid";

pub const FUNCTIONS: &str = "\
Examples:
  host functions > functions.txt";

pub const PLUGINS: &str = "\
Examples:
  host plugins";

pub const INSPECT: &str = "\
Examples:
  host inspect csv
  host inspect my_parser.wasm
  host inspect saved/";

pub const NEW: &str = "\
Examples:
  host new my-parser --role extractor
  host new my-score --role function
  host new my-report --role formatter --lang python
  host new --refresh my-parser";

pub const TEST: &str = "\
Examples:
  host test job.sql --given sales=sales.jsonl --expect report=report.csv
  host test my_parser.wasm --input sample.txt
  host test my_spread.wasm --input sample.csv --agg my_spread:celsius";

pub const PUSH: &str = "\
Examples:
  host push my_parser.wasm oci://localhost:5000/team/my-parser:1.0";

pub const NODE: &str = "\
Examples:
  host node
  host node --cluster prod --secret-file cluster.secret --root /srv/millrace
  host node --listen 0.0.0.0:7411 --join node-a:7411";

pub const NODES: &str = "\
Examples:
  host nodes --cluster prod
  host nodes --join node-a:7411";

pub const SUBMIT: &str = "\
Examples:
  host submit job.toml --name totals --checkpoint saved/totals --cluster prod
  host submit job.sql --name totals --checkpoint s3://state/totals --join node-a:7411 --allow-changes";

pub const JOBS: &str = "\
Examples:
  host jobs --cluster prod
  host jobs --join node-a:7411 --format json";

pub const LOGS: &str = "\
Examples:
  host logs totals --cluster prod";

pub const STOP: &str = "\
Examples:
  host stop totals --cluster prod";

pub const REMOVE: &str = "\
Examples:
  host remove totals --cluster prod";

pub const SLOTS: &str = "\
Examples:
  host slots 'postgres://app@localhost/shop?table=orders'
  host slots 'postgres://app@localhost/shop?table=orders' --drop SLOT";

pub const SCHEMA: &str = "\
Examples:
  host schema > job.schema.json";

pub const COMPLETIONS: &str = "\
Examples:
  source <(host completions bash)
  host completions fish > ~/.config/fish/completions/host.fish";
