// Shows /status once a second. After a job has ended, it waits for another on the same port.

import { element, fill, find, ordered, prose, showMessages, table, tag } from "./dom.js";
import { showJob } from "./job.js";
import { showNode } from "./node.js";

/**
 * @typedef {{state: string, headline: string, detail: string, advice?: ?{purpose: string, settings: string}}} Finding
 * @typedef {{verdict: Finding, has_ended?: boolean, instance?: string, submitted?: import("./node.js").SubmittedJob,
 *   outputs?: [string, Finding][], job?: ?import("./job.js").Job,
 *   chart: import("./job.js").Chart, layout: ?import("./graph.js").Layout, cluster?: import("./node.js").Cluster,
 *   jobs: import("./node.js").SubmittedJob[]}} Status
 */

const REFRESH_MS = 1000;
const TIMEOUT_MS = 5000;
/** The host holds a request for the end for less than this. */
const END_TIMEOUT_MS = 30_000;
/** A job that starts again has no page for a moment. */
const SILENCE_MS = 3500;
/** As in `page.css`. */
const isNarrow = matchMedia("(max-width: 600px)");
const token = new URLSearchParams(location.search).get("token");

/** The process that is shown, if the page is its own, and whether it has ended. @type {string | undefined} */
let shownInstance;
let hasEnded = false;
let lastAnswer = performance.now();

/** @param {Finding} finding */
function explanation({ detail, advice }) {
  if (!advice) return [prose(detail)];
  return [prose(`${detail} ${advice.purpose}, use `), element("code", "advice", ordered(advice.settings.replaceAll("`", "")))];
}

/** @param {Finding} verdict @param {[string, Finding][]} outputs */
function showVerdict(verdict, outputs) {
  find("#verdict").className = verdict.state;
  fill("#headline", verdict.headline);
  fill("#detail", ...explanation(verdict));
  document.title = `${verdict.headline} · Millrace`;
  find("#outputs").hidden = outputs.length === 0;
  fill("#outputs div", table(outputs, "", [
    ["Output", "text", ([name]) => prose(name)],
    ["", "", ([, { state, headline }]) => tag(state, headline)],
    ["Why", "text", ([, finding]) => element("span", "", ...explanation(finding))],
  ]));
}

/** @param {Status} status */
function show({ verdict, has_ended: isLast = false, instance, submitted, outputs, job, chart, layout, cluster, jobs }) {
  // An answer from before its end may come after that.
  if (hasEnded && instance === shownInstance) return;
  [shownInstance, hasEnded, lastAnswer] = [instance, isLast && instance !== undefined, performance.now()];
  showVerdict(verdict, outputs ?? []);
  // While a job starts again, its last figures stay.
  document.body.classList.toggle("stale", !job && !cluster);
  if (job || cluster) find(job ? "#job" : "#node").hidden = false;
  if (job) showJob(job, chart, layout, isLast);
  if (submitted) {
    fill("h1", ordered(submitted.name));
    showMessages("#history", submitted.history);
  }
  if (cluster) showNode(cluster, jobs);
}

function showAnySilence() {
  if (hasEnded || document.hidden || performance.now() - lastAnswer < SILENCE_MS) return;
  const detail = "Its process was killed or is frozen, or the network is down. Any figures below are the last that it gave.";
  showVerdict({ state: "trouble", headline: "Millrace does not answer", detail }, []);
  document.body.classList.add("stale");
}

/** @param {string} route @param {number} timeout @returns {Promise<?Status>} */
function ask(route, timeout) {
  const query = [...(isNarrow.matches ? ["narrow"] : []), ...(token ? [`token=${encodeURIComponent(token)}`] : [])].join("&");
  const answer = fetch(query ? `${route}?${query}` : route, { signal: AbortSignal.timeout(timeout) });
  return answer.then((response) => response.json()).catch(() => null);
}

const pause = () => new Promise((resume) => setTimeout(resume, REFRESH_MS));

async function follow() {
  for (;; await pause()) {
    const status = await ask("status", TIMEOUT_MS);
    if (status) show(status);
  }
}

/** A job that ends answers a waiting request before its process goes. */
async function awaitEnd() {
  for (;;) {
    const asked = performance.now();
    const status = hasEnded ? null : await ask("status/end", END_TIMEOUT_MS);
    if (status) show(status);
    else if (performance.now() - asked < REFRESH_MS) await pause();
  }
}

// A browser slows the timers of a page that is not seen, which is no silence of the job's.
document.addEventListener("visibilitychange", () => (lastAnswer = performance.now()));
setInterval(showAnySilence, REFRESH_MS / 2);
await Promise.all([awaitEnd(), follow()]);
