// The page's first line, in the moments when it is needed.

const assert = require("node:assert/strict");
const fs = require("node:fs");
const net = require("node:net");
const path = require("node:path");
const { test } = require("node:test");
const { Folder, event, open, signal } = require("./support.cjs");

const FOLLOW = "run --input *.jsonl --follow --time at --window tumbling:1s --rejects bad --ui 0";
const PIPE = "run --input - --plugin csv --time at --lag 1s --window tumbling:1h --ui 0";

test("the README's demo is plainly healthy", async (t) => {
  const job = await new Folder(t).start("run --plugin generator --window sliding:30s/10s --lag 1s --agg sum:n --workers 2 --ui 0");
  const { page, shows } = await open(t, job);
  await shows("#verdict.flowing", "");
  for (let second = 0; second < 22; second++) {
    assert.equal(await page.locator("#verdict").getAttribute("class"), "flowing");
    assert.equal(await page.locator("#splits .tag").count(), 0);
    // Each of two splits gives a record every second.
    assert.match(await page.locator("#figures strong").first().innerText(), /^\d(\.\d+)?(\/s)?$/);
    await page.waitForTimeout(1000);
  }
  await shows("#headline", "Results are coming out");
});

for (const [ending, headline, end] of [
  ["finishes", "The job has finished", (child) => child.stdin.end()],
  ["is stopped", "The job was stopped", (child) => child.kill("SIGINT")],
  ["fails", /The job has failed.*soon/s, (child) => child.stdin.write("soon\n")],
]) {
  test(`a job that ${ending} says so, with its last totals`, async (t) => {
    const job = await new Folder(t).start(PIPE);
    const { page, shows } = await open(t, job);
    await shows("#headline", "No input yet");
    job.child.stdin.write("at,n\n2024-01-01T00:00:05Z,1\n");
    await shows("#figures div", "Watermark00:00:04");
    const closed = new Promise((resolve) => job.child.on("close", resolve));
    if (ending === "finishes") job.child.stdin.write("2024-01-01T00:00:06Z,1\n");
    end(job.child);
    await closed;
    await page.waitForTimeout(4000);
    await shows("#verdict", headline);
    await shows("#figures div", ending === "is stopped" ? "Records in1in all" : /Records in[12]in all/);
    if (ending === "finishes") await shows("#figures", /Records in2in all.*Rows out1in all/);
  });
}

test("the page is there while a job waits for its first line", async (t) => {
  const job = await new Folder(t).start("run --input - --plugin csv --ui 0");
  const { shows } = await open(t, job);
  await shows("#headline", "The job is starting");
  job.child.stdin.write("k,n\na,1\n");
  await shows(".vertex", "extract with csv");
});

test("a job that is killed does not answer", async (t) => {
  const job = await new Folder(t).start("run --plugin generator --ui 0");
  const { shows } = await open(t, job);
  await shows("#splits", "generator");
  job.child.kill("SIGKILL");
  await shows("#verdict.trouble", "does not answer");
});

for (const [fault, name] of [["killed", "SIGKILL"], ["frozen", "SIGSTOP"]]) {
  test(`a ${fault} node is named, with the checkpoint that the job went on from`, async (t) => {
    const folder = new Folder(t);
    folder.feed("in.jsonl", event);
    const node = await folder.start("node --listen 127.0.0.1:0");
    const job = await folder.start(`${FOLLOW} --checkpoint saved --checkpoint-every 200ms --workers 1 --nodes ${node.address}`);
    const { page, shows } = await open(t, job);
    await shows("#about", /2 nodes, running for ([5-9]|\d\d)[.\d]* s/);
    await shows("#figures div", /Last checkpoint.* ago/);
    await shows("#chart .key", "");
    const status = () => page.evaluate(() => fetch("status").then((answer) => answer.json()));
    const marks = ({ chart }) => Math.max(...chart.svg.match(/points="[^"]*"/g).map((line) => line.split(",").length));
    const before = await status();
    signal(node.child, name);
    if (fault === "frozen") await shows("#verdict.trouble", `${node.address} has been silent`);
    await shows("#verdict.waiting", new RegExp(`without a node.*${node.address} was lost.*from checkpoint [1-9]`, "s"));
    await shows("#nodes tr", `${node.address} lost`);
    await shows("#restarts td", "was lost");
    const after = await status();
    assert.ok(after.job.uptime > before.job.uptime && marks(after) >= marks(before));
  });
}

test("one late event leaves it green, and a run of bad records does not", async (t) => {
  const folder = new Folder(t);
  let line = event;
  folder.feed("in.jsonl", (now) => line(now));
  folder.append("in.jsonl", event(0));
  const { shows } = await open(t, await folder.start(`${FOLLOW} --lag 1s`));
  await shows("#figures div", "Late events1");
  await shows("#verdict.flowing", "Results are coming out");
  line = () => '{"at":"soon"}\n';
  await shows("#verdict.trouble", /Every new record is bad.*soon/s);
});

test("each output has its own reason, and advice that can be copied", async (t) => {
  const folder = new Folder(t);
  folder.feed("busy.jsonl", event);
  folder.append("quiet.jsonl", event(0));
  folder.append("job.toml", `[steps]
    raw = { input = "busy.jsonl", follow = true, time = "at", output = "raw.csv" }
    hours = { input = "quiet.jsonl", follow = true, time = "at", window = "tumbling:1h", output = "hours.csv" }`);
  const { shows } = await open(t, await folder.start("run job.toml --ui 0"));
  await shows("#verdict.waiting", /For hours.*quiet\.jsonl/);
  await shows("#outputs tr", /raw\.csv.*Results are coming out/);
  await shows("#outputs tr", /hours\.csv.*The input has paused/);
  await shows("#detail .advice", 'max-lull = "5s" in step hours');
});

test("the busiest step is named as the limit", async (t) => {
  const slow = `--let x=${"upper(lower(".repeat(8)}CAST(n/**/AS/**/TEXT)${"))".repeat(8)} --where x<>'a'`;
  const job = await new Folder(t).start(`run --plugin sequence --set sequence.events=100000000000 ${slow} --window tumbling:1s --workers 1 --ui 0`);
  const { shows } = await open(t, job);
  await shows("#detail", /The limit on its speed is.*% busy/);
  await shows(".vertex.waiting", /upper.*the limit/);
});

test("an output that is waiting for its server says so", async (t) => {
  const server = net.createServer((socket) => socket.destroy());
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  t.after(() => server.close());
  const origin = `http://127.0.0.1:${server.address().port}`;
  const { shows } = await open(t, await new Folder(t).start(`run --plugin generator --output ${origin}/hunter2 --ui 0`));
  await shows("#verdict.trouble", new RegExp(`waiting for another system.*${origin}(?!/hunter2)`, "s"));
});

test("a plugin that was replaced is named", async (t) => {
  const folder = new Folder(t);
  folder.feed("in.jsonl", event);
  fs.copyFileSync(path.join(__dirname, "../../target/plugins/wasm32-wasip2/plugin/plugin_line_format.wasm"), path.join(folder.path, "mine.wasm"));
  const job = await folder.start(`${FOLLOW} --plugin mine.wasm --checkpoint saved`);
  const { shows } = await open(t, job);
  await shows("#headline", "Results are coming out");
  // An empty custom section makes it another file.
  folder.append("mine.wasm", "\x00\x02\x01x");
  job.child.kill("SIGHUP");
  await shows("#restarts td", /mine\.wasm was replaced.*from checkpoint \d/);
});

test("a node shows its cluster's members and jobs", async (t) => {
  const folder = new Folder(t);
  const first = await folder.start("node --listen 127.0.0.1:0 --ui 0");
  const second = await folder.start(`node --listen 127.0.0.1:0 --join ${first.address}`);
  folder.run(`submit --join ${first.address} --min-nodes 2 --name sums --plugin generator --output out.csv --checkpoint saved`);
  const { faults, shows, screenshot } = await open(t, first);
  await shows("#verdict.flowing", "2 members, and runs 1 submitted job");
  await shows("#members tr", `${first.address}this node`);
  await shows("#jobs tr", new RegExp(`sumsrunning.*${second.address}`));
  await screenshot("node.png");
  signal(second.child, "SIGKILL");
  await shows("#members tr", `${second.address}lost`);
  assert.deepEqual(faults, []);
});
