// Starts real jobs, and a browser to look at them.

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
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

/** A working folder. It and its processes end with the test. */
class Folder {
  /** @param {import("node:test").TestContext} test */
  constructor(test) {
    this.path = fs.mkdtempSync(path.join(os.tmpdir(), "millrace-ui-"));
    this.children = [];
    test.after(() => {
      this.children.forEach((child) => child.kill("SIGKILL"));
      fs.rmSync(this.path, { recursive: true, maxRetries: 5 });
    });
  }

  /** @param {string} name @param {string} text */
  append(name, text) {
    fs.appendFileSync(path.join(this.path, name), text);
  }

  /**
   * Runs `host`, and waits for the address that it prints.
   * @param {string} command its arguments, between spaces
   * @returns {Promise<{address: string, child: import("node:child_process").ChildProcess}>}
   */
  start(command) {
    const env = { ...process.env, XDG_CONFIG_HOME: this.path };
    const options = { cwd: this.path, env, stdio: ["pipe", "ignore", "pipe"] };
    const child = spawn(process.env.MILLRACE_HOST, command.split(/\s+/), options);
    this.children.push(child);
    return new Promise((resolve, reject) => {
      let said = "";
      child.on("error", reject).on("close", () => reject(new Error(`host ended: ${said}`)));
      child.stderr.on("data", (bytes) => {
        said += bytes;
        const address = said.match(/(?:status page at|listening on) (\S+)\n/)?.[1];
        if (address) resolve({ address, child });
      });
    });
  }
}

/**
 * Opens a job's page. `faults` gathers the browser's complaints, and requests to anywhere else.
 * @param {import("node:test").TestContext} test @param {import("playwright-core").Browser} browser @param {string} url
 */
async function open(test, browser, url) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  test.after(() => page.close());
  page.setDefaultTimeout(PATIENCE_MS);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => [url, "data:"].some((own) => request.url().startsWith(own)) || faults.push(request.url()));
  await page.goto(url);
  /** @param {string} selector @param {string | RegExp} hasText */
  const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  return { page, faults, shows };
}

module.exports = { Folder, launchBrowser, open };
