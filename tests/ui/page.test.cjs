const assert = require("node:assert/strict");
const path = require("node:path");
const { after, before, test } = require("node:test");
const { Folder, launchBrowser, open } = require("./support.cjs");

/** @type {import("playwright-core").Browser} */
let browser;
before(async () => (browser = await launchBrowser()));
after(() => browser.close());

/** @param {import("playwright-core").Page} page @param {string} name */
const screenshot = (page, name) => page.screenshot({ path: path.join(process.env.SCREENSHOTS, name), fullPage: true });

/** @param {number} at @param {string} key */
const event = (at, key) => `${JSON.stringify({ at: new Date(at).toISOString(), key })}\n`;

test("a two-member job shows its graph, chart, splits, rejects, plugins, checkpoint and nodes", async (t) => {
  const folder = new Folder(t);
  const shops = ["Lisbon", "Nairobi", "Osaka", "Quito"];
  const sales = (/** @type {number} */ at) => shops.map((shop, n) => {
    const amount = Math.round(22 + 9 * n + 12 * Math.sin(at / (3000 + 900 * n) + 2 * n));
    return `${JSON.stringify({ at: new Date(at).toISOString(), shop, amount })}\n`;
  }).join("");
  const tills = Object.entries({ "web.jsonl": 0, "app.jsonl": 1000, "kiosk.jsonl": 4000 });
  const sell = (/** @type {number} */ now) => tills.forEach(([file, delay]) => folder.append(file, sales(now - delay)));
  for (let ago = 45_000; ago > 0; ago -= 100) sell(Date.now() - ago);
  folder.append("app.jsonl", `${sales(Date.now() - 9000).split("\n")[0]}\n{"at":"soon","shop":"Osaka","amount":12}\n`);

  const node = await folder.start("node --listen 127.0.0.1:0");
  const job = await folder.start(`run --input *.jsonl --follow --time at --key shop --where amount>0 --window sliding:5s/1s
    --agg sum:amount --rejects rejects.txt --checkpoint saved --checkpoint-every 2s --workers 2 --nodes ${node.address} --ui 0`);
  const selling = setInterval(() => sell(Date.now()), 100);
  try {
    const { page, faults, shows } = await open(t, browser, job.address);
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
    await screenshot(page, "light.png");
    await page.emulateMedia({ colorScheme: "dark" });
    assert.notEqual(await background(), light);
    await screenshot(page, "dark.png");
    await page.setViewportSize({ width: 400, height: 800 });
    assert.equal(await page.locator("html").evaluate((html) => html.scrollWidth), 400);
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
  const job = await folder.start("run --input *.jsonl --follow --time at --key key --window tumbling:1s --rejects bad --ui 0");
  const { page, faults, shows } = await open(t, browser, job.address);
  await shows("#chart .key", key);
  await shows("#splits td", file);
  await shows("#samples code", record);
  await shows("#detail", file);
  assert.equal(await page.locator(".planted").count(), 0);
  assert.deepEqual(faults, []);
});

test("the page is there while a job waits for its first line", async (t) => {
  const job = await new Folder(t).start("run --input - --plugin csv --ui 0");
  const { shows } = await open(t, browser, job.address);
  await shows("#headline", "The job is starting");
  job.child.stdin.write("k,n\na,1\n");
  await shows(".vertex", "extract with csv");
});

test("the page follows a job through a silent split to its end", async (t) => {
  const job = await new Folder(t).start("run --input - --plugin csv --time at --lag 1s --window tumbling:1h --ui 0");
  const { shows } = await open(t, browser, job.address);
  job.child.stdin.write("at\n2024-01-01T00:00:05Z\n");
  await shows("#figures div", "Watermark00:00:04");
  await shows("#verdict.trouble", "A silent split holds the watermark back");
  job.child.stdin.end();
  await shows("#headline", "The job does not answer");
});

test("the vertices of a graph that forks and joins do not overlap", async (t) => {
  const folder = new Folder(t);
  folder.append("job.toml", `[steps]
    a = { plugin = ["generator", "num"] }
    b = { plugin = ["generator", "num"] }
    seconds = { from = ["a", "b"], window = "tumbling:1s", output = "seconds.csv" }
    minutes = { from = "b", window = "tumbling:1m", output = "minutes.csv" }
    raw = { from = "a", output = "raw.csv" }`);
  const { page, faults, shows } = await open(t, browser, (await folder.start("run job.toml --ui 0")).address);
  await shows(".vertex", "minutes");
  const corners = await page.locator(".vertex").evaluateAll((all) => all.map((box) => `${box.offsetLeft},${box.offsetTop}`));
  assert.equal(new Set(corners).size, corners.length);
  assert.equal(await page.locator("#edges path").count(), corners.length - 1);
  await screenshot(page, "forks.png");
  assert.deepEqual(faults, []);
});
