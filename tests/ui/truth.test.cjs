// A job's page, where it would be easy to mislead.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { test } = require("node:test");
const { Folder, event, hook, open, signal } = require("./support.cjs");

const FOLLOW = "run --input *.jsonl --follow --time at --ui 0";
const PIPE = "run --input - --plugin csv --time at --lag 1s";
const table = (name, options = ", lag = '0s'") => `CREATE TABLE ${name} WITH (input = '${name}.jsonl', follow = true, time = 'at'${options});`;

test("an open page takes up a job that starts again on its port", async (t) => {
  const folder = new Folder(t);
  const job = await folder.start(`${PIPE} --ui 0`);
  const { shows } = await open(t, job);
  job.child.stdin.write("at,n\n2024-01-01T00:00:05Z,1\n");
  await shows("#figures div", /Rows out.*1 ?in all/);
  job.child.stdin.write("soon,2\n");
  await once(job.child, "close");
  await shows("#verdict.trouble", "The job has failed");
  await shows("#figures div", "Bad records1");
  await shows("#samples tr", "soon,2");
  await folder.start(`run --plugin generator --ui ${new URL(job.page).port}`);
  await shows("#verdict.flowing", "Results are coming out");
});

test("a job that has ended has its last totals in its graph, and no open split", async (t) => {
  const job = await new Folder(t).start(`${PIPE} --key n --window tumbling:1h --workers 3 --ui 0`);
  const { shows } = await open(t, job);
  job.child.stdin.write("at,n\n2024-01-01T00:00:05Z,0\n");
  await shows("#splits td", "standard input");
  job.child.stdin.end(Array.from({ length: 84 }, (_, n) => `2024-01-01T00:00:06Z,${n % 54}\n`).join(""));
  await shows("#headline", "The job has finished");
  await shows(".vertex", /extract.*in85out85/);
  await shows(".vertex", /table-formatin54$/);
  await shows("#splits", "No split is open");
});

test("a query that selects only the start of its windows has a chart", async (t) => {
  const folder = new Folder(t);
  folder.feed("events.jsonl", event);
  folder.write("job.sql", `${table("events")} SELECT window_start, key, count(*) AS n FROM TUMBLE(events, at, INTERVAL '1' SECOND) GROUP BY ALL`);
  const { shows } = await open(t, await folder.start("run job.sql --ui 0"));
  await shows("#column", "n by window end");
  await shows("#chart .key", "a");
});

test("a change that is refused is said at the top, and its outcome stays beside the next one's", async (t) => {
  const folder = new Folder(t);
  folder.feed("events.jsonl", event);
  const edit = (figures, seconds = 1) => folder.write("job.sql",
    `${table("events")} SELECT window_start, ${figures} FROM TUMBLE(events, at, INTERVAL '${seconds}' SECOND) GROUP BY ALL`);
  edit("count(*)");
  const job = await folder.start("run job.sql --checkpoint saved --allow-changes --format json --ui 0");
  const { page, shows } = await open(t, job);
  await shows("#verdict.flowing", "Results are coming out");
  edit("cuont(*)");
  job.child.kill("SIGHUP");
  await shows("#verdict.waiting", /A change was refused.*cuont/s);
  edit("count(*)", 2);
  job.child.kill("SIGHUP");
  await shows("#verdict.waiting", /A change was refused.*another window.*state is untouched/s);
  const detail = await page.locator("#detail").innerText();
  assert.ok(!detail.includes("`") && detail.includes("\n  step main has another window"), detail);
  edit("count(*), max(key)");
  job.child.kill("SIGHUP");
  await shows("#restarts td", /read again.*another aggregate.*max/s);
  await shows("#verdict.flowing", "");
  await shows("#restarts td", /refused.*cuont/s);
  await shows("#restarts td", /taken back.*another window/s);
});

for (const [fault, status, headline] of [["answers 503", 503, "waiting for another system"], ["hangs", null, "does not answer"]]) {
  test(`of two webhooks on a server, the one that ${fault} is marked`, async (t) => {
    const [folder, origin] = [new Folder(t), await hook(t, (url) => (url === "/good" ? 200 : status))];
    folder.feed("in.jsonl", event);
    folder.write("job.toml", `[steps]
      events = { input = "in.jsonl", follow = true, time = "at" }
      good = { from = "events", output = "${origin}/good" }
      bad = { from = "events", output = "${origin}/bad" }`);
    const { page, shows } = await open(t, await folder.start("run job.toml --ui 0"));
    await shows("#outputs tr", new RegExp(`^bad.*${headline}`));
    await shows("#outputs tr", /^good.*Another output holds it up/);
    await shows("#verdict.trouble", /For bad/);
    assert.equal(await page.locator("#outputs .tag.trouble").count(), 1);
  });
}

test("a branch that seldom lets a row through is green", async (t) => {
  const folder = new Folder(t);
  folder.append("in.jsonl", event(Date.now(), "rare"));
  folder.feed("in.jsonl", event);
  const { shows } = await open(t, await folder.start(`${FOLLOW} --where key='rare'`));
  await shows("#verdict.flowing", /now and then.*last let one through/s);
});

const SLOW = "--let x=length(md5(repeat(key,2000000)))";

test("a slow step behind which input piles up is the reason", async (t) => {
  const folder = new Folder(t);
  folder.feed("in.jsonl", (now) => event(now).repeat(60));
  const { shows } = await open(t, await folder.start(`${FOLLOW} ${SLOW} --lag 1s --window tumbling:1h --agg sum:x --workers 1`));
  await shows("#verdict", /A slow step holds the input back.*in\.jsonl.*md5/s);
});

test("a job that has read all its input says that it is finishing", async (t) => {
  const folder = new Folder(t);
  folder.write("job.sql", `CREATE TABLE t (at TIMESTAMP, n BIGINT) WITH (input = '-', plugin = 'csv', time = 'at', lag = '1s');
    SELECT n FROM HOP(t, at, INTERVAL '1' SECOND, INTERVAL '1' DAY) GROUP BY window_end, n HAVING count(*) > 1`);
  const job = await folder.start("run job.sql --workers 1 --ui 0");
  const { page, shows } = await open(t, job);
  job.child.stdin.end(`at,n\n${Array.from({ length: 20_000 }, (_, n) => `2024-01-01T00:00:00Z,${n}\n`).join("")}`);
  await shows("#headline", "The job is finishing");
  assert.equal(await page.locator("#detail .advice").count(), 0);
});

test("a frozen job is not green for long", async (t) => {
  const job = await new Folder(t).start("run --plugin generator --ui 0");
  const { page, shows } = await open(t, job);
  await shows("#verdict.flowing", "");
  let failures = 0;
  page.on("requestfailed", () => failures++);
  signal(job.child, "SIGSTOP");
  await shows("#verdict.trouble", "does not answer");
  assert.ok(failures <= 1, "it waited for requests to time out");
  signal(job.child, "SIGCONT");
  await shows("#verdict.flowing", "");
});

test("every silent file is marked, a long record's sample has a mark, and a learned lag is shown", async (t) => {
  const folder = new Folder(t);
  folder.append("one.jsonl", event(Date.now() - 60_000));
  folder.append("two.jsonl", `${event(Date.now() - 50_000)}{"at":"${"x".repeat(300)}"}\n`);
  folder.feed("busy.jsonl", (now) => event(now) + event(now - 2000));
  const { shows } = await open(t, await folder.start(`${FOLLOW} --window tumbling:1s --rejects bad --idle 1h`));
  await shows("#splits tr", /one\.jsonl.*holds the job back/);
  await shows("#splits tr", /two\.jsonl.*holds the job back/);
  await shows("#samples td > code", /x…$/);
  await shows("#splits tr:has-text('busy.jsonl') td[data-heading='Learned lag']", /^[2-9][.\d]* s$/);
});

test("a join whose rows are only waiting is not said never to meet", async (t) => {
  const folder = new Folder(t);
  folder.feed("orders.jsonl", () => event(1000, "a"));
  folder.feed("payments.jsonl", () => event(1000, "b"));
  folder.write("job.sql", `${table("orders")} ${table("payments")}
    SELECT o.key FROM orders o JOIN payments p ON o.key = p.key AND p.at BETWEEN o.at AND o.at + INTERVAL '1' HOUR`);
  const { page, shows } = await open(t, await folder.start("run job.sql --ui 0"));
  await shows("#about", /running for ([89]|\d\d)[.\d]* s/);
  await shows("#headline", "A join is waiting");
  await shows("#detail code", /^inner join.* in step main$/);
  assert.doesNotMatch(await page.locator("#warnings").innerText(), /no rows have met/);
  ["orders", "payments"].forEach((name) => folder.append(`${name}.jsonl`, event(2 * 3_600_000, name)));
  await shows("#warnings", "no rows have met");
});

test("an answer that changes shows the rows that stand", async (t) => {
  const folder = new Folder(t);
  folder.append("events.jsonl", event(0, "a") + event(1, "b"));
  folder.write("job.sql", `${table("events")} SELECT key, count(*) AS n FROM events GROUP BY key`);
  const { page, shows } = await open(t, await folder.start("run job.sql --workers 2 --ui 0"));
  await shows("#answer tr", /^a1$/);
  folder.append("events.jsonl", event(2, "a") + event(3, "a"));
  await shows("#answer tr", /^a3$/);
  assert.deepEqual((await page.locator("#answer tbody tr").allTextContents()).sort(), ["a3", "b1"]);
});

test("a node that is back is no longer lost, and SIGHUP takes it in", async (t) => {
  const folder = new Folder(t);
  folder.feed("in.jsonl", event);
  const node = await folder.start("node --listen 127.0.0.1:0");
  const job = await folder.start(`${FOLLOW} --checkpoint saved --checkpoint-every 200ms --workers 1 --nodes ${node.address}`);
  const { shows } = await open(t, job);
  await shows("#about", "2 nodes");
  signal(node.child, "SIGKILL");
  await shows("#nodes tr", `${node.address} lost`);
  await folder.start(`node --listen ${node.address}`);
  await shows("#nodes tr", `${node.address} back`);
  job.child.kill("SIGHUP");
  await shows("#about", "2 nodes");
  await shows("#verdict.flowing", "Results are coming out");
});
