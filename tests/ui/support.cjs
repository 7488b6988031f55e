// Starts real jobs, and a browser to look at them.

const assert = require("node:assert/strict");
const { execFileSync, spawn } = require("node:child_process");
const fs = require("node:fs");
const http = require("node:http");
const os = require("node:os");
const path = require("node:path");
const { after, before } = require("node:test");
const { chromium } = require("playwright-core");

/** Long enough for a busy machine; it only turns a hang into a failure. */
const PATIENCE_MS = 90_000;

function launchBrowser() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const candidates = process.env.PATH.split(path.delimiter).flatMap((folder) => names.map((name) => path.join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? candidates.find((file) => fs.existsSync(file));
  assert.ok(executablePath, "install Chromium, or name it in CHROMIUM");
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update",
    "--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath, args });
}

/** @type {import("playwright-core").Browser} */
let browser;
before(async () => (browser = await launchBrowser()));
after(() => browser.close());

/** Reaches a node's jobs too. @param {import("node:child_process").ChildProcess} child @param {string} name */
const signal = (child, name) => process.kill(-child.pid, name);

/** A working folder. It and its processes end with the test. */
class Folder {
  /** @param {import("node:test").TestContext} test */
  constructor(test) {
    this.path = fs.mkdtempSync(path.join(os.tmpdir(), "millrace-ui-"));
    this.env = { ...process.env, XDG_CONFIG_HOME: this.path };
    this.children = [];
    this.timers = [];
    test.after(() => {
      this.timers.forEach(clearInterval);
      this.children.filter((child) => child.exitCode === null && !child.signalCode).forEach((child) => signal(child, "SIGKILL"));
      fs.rmSync(this.path, { recursive: true, maxRetries: 5 });
    });
  }

  /** @param {string} name @param {string} text */
  append(name, text) {
    fs.appendFileSync(path.join(this.path, name), text);
  }

  /** Appends what `text` gives, ten times a second. @param {string} name @param {(now: number) => string} text */
  feed(name, text) {
    this.append(name, text(Date.now()));
    this.timers.push(setInterval(() => this.append(name, text(Date.now())), 100));
  }

  /** @param {string} name @param {string} text */
  write(name, text) {
    fs.writeFileSync(path.join(this.path, name), text);
  }

  /** Runs `host` to its end, and gives its output. @param {string} command */
  run(command) {
    return execFileSync(process.env.MILLRACE_HOST, command.split(/\s+/), { cwd: this.path, env: this.env, stdio: "pipe", encoding: "utf8", timeout: PATIENCE_MS });
  }

  /** Runs `host` to any end, while this process's servers answer. @param {string} command */
  finish(command) {
    const child = spawn(process.env.MILLRACE_HOST, command.split(/\s+/), { cwd: this.path, env: this.env, stdio: "ignore" });
    return new Promise((resolve) => child.on("close", resolve));
  }

  /**
   * Runs `host`, and waits for its page's address, or for a node's own.
   * @param {string} command its arguments, between spaces
   * @returns {Promise<{address: string, page: string, child: import("node:child_process").ChildProcess}>}
   */
  start(command) {
    const options = { cwd: this.path, env: this.env, detached: true, stdio: ["pipe", "ignore", "pipe"] };
    const child = spawn(process.env.MILLRACE_HOST, command.split(/\s+/), options);
    this.children.push(child);
    return new Promise((resolve, reject) => {
      let said = "";
      child.on("error", reject).on("close", () => reject(new Error(`host ended: ${said}`)));
      child.stderr.on("data", (bytes) => {
        said += bytes;
        const [address, page] = [/listening on (\S+)\n/, /status page at (\S+)\n/].map((words) => said.match(words)?.[1]);
        if ((address || !command.startsWith("node")) && (page || !command.includes("--ui"))) resolve({ address, page, child });
      });
    });
  }
}

/**
 * Opens a job's page. `faults` gathers the browser's complaints, and requests to anywhere else.
 * @param {import("node:test").TestContext} test @param {{page: string}} job
 */
async function open(test, { page: url }, width = 1280) {
  const page = await browser.newPage({ viewport: { width, height: 800 } });
  test.after(() => page.close());
  page.setDefaultTimeout(PATIENCE_MS);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => [url, "data:"].some((own) => request.url().startsWith(own)) || faults.push(request.url()));
  await page.goto(url);
  /** @param {string} selector @param {string | RegExp} hasText */
  const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor().catch(async (error) => {
    throw new Error(`${error.message}\nThe page shows:\n${(await page.locator("body").innerText()).replace(/\s+/g, " ")}`);
  });
  const screenshot = (/** @type {string} */ name) => page.screenshot({ path: path.join(process.env.SCREENSHOTS, name), fullPage: true });
  return { page, faults, shows, screenshot };
}

/**
 * A webhook's server, whose origin it gives.
 * @param {import("node:test").TestContext} test @param {(url: string) => ?number} status none, and it never answers
 */
async function hook(test, status) {
  const server = http.createServer((request, response) => request.resume().on("end", () => {
    const code = status(request.url);
    if (code) response.writeHead(code).end();
  }));
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  test.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** A line of JSON. @param {number} at @param {string} key */
const event = (at, key = "a") => `${JSON.stringify({ at: new Date(at).toISOString(), key })}\n`;

module.exports = { Folder, event, hook, open, signal };
