// A node's page, and those of the jobs that were submitted.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Folder, event, hook, open, signal } = require("./support.cjs");

const NODE = "node --listen 127.0.0.1:0 --ui 0";
const FOLLOW = "--follow --time at --lag 0s --workers 1";

test("a submitted job that gives nothing says why, on every node and in its metrics", async (t) => {
  const [folder, origin] = [new Folder(t), await hook(t, () => 503)];
  folder.feed("busy.jsonl", event);
  folder.write("empty.jsonl", "");
  const first = await folder.start(`${NODE} --allow-http ${origin}`);
  const second = await folder.start(`${NODE} --allow-http ${origin} --join ${first.address}`);
  const { page, faults, shows, screenshot } = await open(t, second);
  for (const [name, flags, reason] of [
    ["filtered", "--input busy.jsonl --where key='none' --output filtered.csv", "A step lets nothing through"],
    ["empty", "--input empty.jsonl --output none.csv", "No input yet"],
    ["down", `--input busy.jsonl --output ${origin}/hook`, "The job is waiting for another system"],
  ]) {
    folder.run(`submit --join ${first.address} --min-nodes 2 --name ${name} --checkpoint saved-${name} ${FOLLOW} ${flags}`);
    await shows("#jobs tr", new RegExp(`^${name}running.*${reason}`, "s"));
    await shows("#verdict:not(.flowing)", "");
    assert.match(folder.run(`jobs --join ${second.address}`), new RegExp(`${name} +running .*${reason}`));
    const metrics = await page.evaluate(() => fetch("metrics").then((answer) => answer.text()));
    assert.match(metrics, new RegExp(`job_state{job_name="${name}",state="running",health="\\w+",reason="${reason}"} 1`));
  }
  await shows("#verdict.trouble", /down.*503/s);
  await page.getByRole("link", { name: "filtered" }).click();
  await shows("#headline", "A step lets nothing through");
  await shows("#about", "2 nodes");
  await shows(".vertex", /key='none'.*in[1-9]/);
  await screenshot("submitted.png");
  const metrics = await page.evaluate(() => fetch("metrics").then((answer) => answer.text()));
  assert.match(metrics, /millrace_records_total [1-9]/);
  folder.run(`stop filtered --join ${first.address}`);
  await shows("#headline", "The job was stopped");
  await shows("#figures div", /Records in\d+in all/);
  await shows("#history td", "It was stopped");
  assert.deepEqual(faults, []);
});

test("a node with the wrong secret is told of on both sides", async (t) => {
  const folder = new Folder(t);
  folder.write("wrong", "a secret that no member of the cluster has");
  const first = await folder.start(NODE);
  const stranger = await folder.start(`${NODE} --join ${first.address} --secret-file wrong`);
  const [own, theirs] = [await open(t, first), await open(t, stranger)];
  await theirs.shows("#verdict.trouble", /cannot join.*secret/s);
  await own.shows("#verdict.trouble", /cannot join.*127\.0\.0\.1.*secret/s);
  signal(stranger.child, "SIGKILL");
  await own.shows("#verdict.flowing", "");
  await own.shows("#history td", "secret");
});

test("a member is lost for as long as it is away, and that stays in the history", async (t) => {
  const folder = new Folder(t);
  const first = await folder.start(NODE);
  const second = await folder.start(`${NODE} --join ${first.address}`);
  const { shows } = await open(t, first);
  await shows("#history td", `${second.address} joined`);
  signal(second.child, "SIGKILL");
  await shows("#verdict.waiting", new RegExp(`${second.address} has not answered for \\d+ s`));
  await folder.start(`node --listen ${second.address} --join ${first.address}`);
  await shows("#verdict.flowing", "2 members");
  await shows("#history td", `${second.address} was lost`);
});

test("a job that keeps failing is not green between its failures, and a later restart has its own cause", async (t) => {
  const folder = new Folder(t);
  folder.feed("in.jsonl", event);
  let refusals = 4;
  const origin = await hook(t, () => (refusals-- > 0 ? 400 : 200));
  const first = await folder.start(`${NODE} --allow-http ${origin}`);
  const { page, shows } = await open(t, first);
  await folder.finish(`submit --join ${first.address} --name hook --checkpoint saved --input in.jsonl ${FOLLOW} --output ${origin}/`);
  await shows("#verdict.waiting", /has been failing.*4 times in a row.*400/s);
  assert.equal(await page.locator("#history td", { hasText: "400" }).count(), 4);
  await folder.start(`${NODE} --allow-http ${origin} --join ${first.address}`);
  await shows("#history td", "to go on with other members");
  assert.doesNotMatch(await page.locator("#jobs").innerText(), /400/);
});
