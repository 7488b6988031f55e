// What the page shows, and whether that can be read.

const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const { Folder, event, open } = require("./support.cjs");

const FOLLOW = "run --input *.jsonl --follow --time at --key key --window tumbling:1s --rejects bad --ui 0";

test("a two-member job shows its graph, chart, splits, rejects, plugins, checkpoint and nodes", async (t) => {
  const folder = new Folder(t);
  const shops = ["Lisbon", "Nairobi", "Osaka", "Quito"];
  const sales = (/** @type {number} */ at) => shops.map((shop, n) => {
    const amount = Math.round(22 + 9 * n + 12 * Math.sin(at / (3000 + 900 * n) + 2 * n));
    return `${JSON.stringify({ at: new Date(at).toISOString(), shop, amount })}\n`;
  }).join("");
  const tills = Object.entries({ "web.jsonl": 0, "app.jsonl": 1000, "kiosk.jsonl": 6000 });
  const sell = (/** @type {number} */ now) => tills.forEach(([file, delay]) => folder.append(file, sales(now - delay)));
  for (let ago = 45_000; ago > 0; ago -= 100) sell(Date.now() - ago);
  folder.append("app.jsonl", `${sales(Date.now() - 9000).split("\n")[0]}\n{"at":"soon","shop":"Osaka","amount":12}\n`);

  const node = await folder.start("node --listen 127.0.0.1:0");
  const job = await folder.start(`run --input *.jsonl --follow --time at --lag 1s --key shop --where amount>0 --window sliding:5s/1s
    --agg sum:amount --rejects rejects.txt --checkpoint saved --checkpoint-every 2s --workers 2 --nodes ${node.address} --ui 0`);
  const selling = setInterval(() => sell(Date.now()), 100);
  try {
    const { page, faults, shows, screenshot } = await open(t, job);
    await shows("#about", /4 workers on 2 nodes, running for ([7-9]|\d\d)[.\d]* s/);
    await shows("#headline", "Results are coming out");
    await shows("#splits tr", /kiosk\.jsonl.*holds the job back/);
    await shows("#nodes tr", node.address);
    await shows("#exchanged", /[1-9].* exchanged/);
    await shows(".vertex", /amount>0.*in[1-9].*out[1-9]/);
    await shows("#edges text", "partitioned");
    await shows("#plugins tr", /^json[1-9].*iB/);
    await shows("#figures div", /Last checkpoint.* ago/);
    await shows("#figures div", /Late events1--lag/);
    await shows("#samples tr", /^bad.*app\.jsonl, line \d+.*soon/);
    await shows("#samples tr", /^late.*app\.jsonl, line \d+.*Lisbon/);
    assert.deepEqual(await page.locator("#chart .key").allTextContents(), shops);
    assert.ok(await page.locator("#chart img").evaluate((image) => image.decode().then(() => image.naturalWidth > 0)));

    const background = () => page.locator("body").evaluate((body) => globalThis.getComputedStyle(body).backgroundColor);
    const light = await background();
    await screenshot("light.png");
    await page.emulateMedia({ colorScheme: "dark" });
    assert.notEqual(await background(), light);
    await screenshot("dark.png");
    assert.deepEqual(await page.locator("#chart th").allTextContents(), ["Key: shop", "Latest sum_amount"]);

    const phone = await open(t, job, 360);
    await phone.shows("#splits .tag", "holds the job back");
    const rightEdges = await phone.page.locator(".tag, .vertex, td").evaluateAll((all) => all.map((box) => box.getBoundingClientRect().right));
    assert.ok(Math.max(...rightEdges) <= 360, `${rightEdges}`);
    const scale = await phone.page.locator("#chart img").evaluate((image) => image.decode().then(() => image.width / image.naturalWidth));
    assert.ok(scale > 0.9, `the chart's labels are shrunk to ${scale}`);
    await phone.screenshot("phone.png");
    assert.deepEqual(faults, []);
  } finally {
    clearInterval(selling);
  }
});

test("keys, file names and records stay text", async (t) => {
  const folder = new Folder(t);
  const key = `</text></svg>"'><img class=planted src=x onerror=alert(1)>&amp;`;
  const file = "<u class=planted>.jsonl";
  const record = "<script class=planted>alert(2)</script>";
  folder.append(file, `${event(0, key)}${record}\n${event(60_000, key)}`);
  const job = await folder.start(FOLLOW);
  const { page, faults, shows } = await open(t, job);
  await shows("#chart .key", key);
  await shows("#splits td", file);
  await shows("#samples code", record);
  await shows("#detail", file);
  assert.equal(await page.locator(".planted").count(), 0);
  assert.deepEqual(faults, []);
});

const SOURCES = 'web = { plugin = ["generator", "num"] }\napp = { plugin = ["generator", "num"] }';
const FORKS = `clean = { from = "web", where = "n >= 0" }
  totals = { from = ["clean", "app"], window = "tumbling:1s", output = "totals_of_both_the_inputs.csv" }
  big = { from = "app", where = "n > 50", output = "big.csv" }`;
const UNION = `all = { from = ["web", "app"] }
  totals = { from = "all", window = "tumbling:1s", output = "totals.csv" }
  big = { from = "all", where = "n > 50", output = "a_name_for_a_wide_card.csv" }
  raw = { from = "all", output = "raw.csv" }`;

for (const [shape, steps, more, width] of [["forks", FORKS, -1, 1280], ["union", UNION, 1, 1280], ["narrow", UNION, 1, 360]]) {
  test(`no arrow passes behind a card, and no card overlaps another or breaks a word: ${shape}`, async (t) => {
    const folder = new Folder(t);
    folder.append("job.toml", `[steps]\n${SOURCES}\n${steps}`);
    const { page, faults, shows, screenshot } = await open(t, await folder.start("run job.toml --ui 0"), width);
    await shows(".vertex", /totals.*busy/);
    await screenshot(`${shape}.png`);
    const { cards, arrows } = await page.locator("#graph").evaluate((graph) => ({
      cards: [...graph.querySelectorAll(".vertex")].map((card) => {
        const label = card.querySelector("strong");
        const isWhole = label.scrollWidth <= label.clientWidth && label.scrollHeight <= label.clientHeight;
        const wraps = globalThis.getComputedStyle(label).overflowWrap;
        return { x: card.offsetLeft, y: card.offsetTop, width: card.offsetWidth, height: card.offsetHeight, isWhole, wraps };
      }),
      arrows: [...graph.querySelectorAll("path")].map((line) => Array.from({ length: 200 }, (_, step) => {
        const { x, y } = line.getPointAtLength((line.getTotalLength() * step) / 200);
        return { x, y };
      })),
    }));
    const covers = (card, { x, y }) => x > card.x + 1 && x < card.x + card.width - 1 && y > card.y + 1 && y < card.y + card.height - 1;
    assert.equal(arrows.length, cards.length + more);
    for (const card of cards) {
      assert.deepEqual([card.isWhole, card.wraps], [true, "normal"]);
      assert.deepEqual(arrows.flat().filter((point) => covers(card, point)), []);
      assert.deepEqual(cards.filter((other) => covers(other, { x: card.x + 2, y: card.y + 2 })), [card]);
    }
    assert.deepEqual(faults, []);
  });
}

test("keys that start alike are two series", async (t) => {
  const [folder, start] = [new Folder(t), "k".repeat(300)];
  folder.append("in.jsonl", event(0, `${start}1`) + event(0, `${start}2`) + event(1, `${start}2`) + event(60_000));
  const { page, shows } = await open(t, await folder.start(FOLLOW));
  await shows("#chart .key", "kkk");
  assert.deepEqual((await page.locator("#chart td.number").allTextContents()).sort(), ["1", "2"]);
});

test("the latest late and bad records are both shown", async (t) => {
  const folder = new Folder(t);
  const lines = (count, line) => Array.from({ length: count }, (_, index) => line(index + 1)).join("");
  folder.append("in.jsonl", event(60_000) + lines(30, (n) => event(0, `late-${n}`)) + lines(15, (n) => `{"at":"bad-${n}"}\n`));
  const { page, shows } = await open(t, await folder.start(`${FOLLOW} --lag 1s`));
  await shows("#samples code", '"late-30"');
  await shows("#samples code", '"bad-15"');
  assert.equal(await page.locator("#samples code", { hasText: /"(late|bad)-1"/ }).count(), 0);
});

test("a record of several lines, or with right-to-left text, is shown in its order", async (t) => {
  const folder = new Folder(t);
  folder.append("in.json", `{\n  "at": "soon",\n  "שם": "דנה",\n  "עיר": 7,\n  "last": "\u202eabc"\n}\n`);
  const job = await folder.start("run --input in.json --input - --plugin json --time at --rejects bad --agg count --ui 0");
  const { page, shows } = await open(t, job);
  await shows("#samples code", /"at": "soon".*"last": "\\u202eabc"/);
  const lefts = await page.locator("#samples code bdi").evaluateAll((all) => all.map((word) => word.getBoundingClientRect().left));
  assert.ok(lefts.length === 3 && lefts[0] < lefts[1] && lefts[1] < lefts[2], `${lefts}`);
});

test("what is empty says why", async (t) => {
  for (const [flags, events, selector, reason] of [
    ["--early 100ms", event(0), "#chart", "Early results are not drawn"],
    ["--agg first:key", event(0) + event(60_000), "#chart", "hold no number to draw"],
    ["--agg first:key --agg count", event(0) + event(60_000), "#chart th", "Latest count"],
    ["--plugin json", "", "#splits", "nothing to read now"],
  ]) {
    const folder = new Folder(t);
    fs.mkdirSync(path.join(folder.path, "in"));
    if (events) folder.append("in/a.jsonl", events);
    const { shows } = await open(t, await folder.start(`run --input in --follow --time at --window tumbling:1s ${flags} --ui 0`));
    await shows(selector, reason);
  }
});

test("a join shows its state and its unmatched rows", async (t) => {
  const folder = new Folder(t);
  folder.feed("left.jsonl", (now) => event(now, "a"));
  folder.feed("right.jsonl", (now) => event(now, "b"));
  folder.append("job.toml", `[steps]
    right = { input = "right.jsonl", follow = true, time = "at" }
    left = { input = "left.jsonl", follow = true, time = "at" }
    pairs = { from = "left", join = { with = "right", on = "key", within = "0s..1s" } }`);
  const { shows } = await open(t, await folder.start("run job.toml --ui 0"));
  await shows(".vertex", /join.*state[1-9].*unmatched[1-9]/);
  await shows("#headline", "A join gives no rows");
});
