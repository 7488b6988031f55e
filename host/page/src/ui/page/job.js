// The sections of a job's page.

import { element, fill, find, ordered, prose, showMessages, table, tag } from "./dom.js";
import { bytes, count, dateAndTime, duration, percent, precise, rate, timeOfDay, whole } from "./format.js";
import { showGraph } from "./graph.js";

/**
 * @typedef {import("./format.js").Moment} Moment
 * @typedef {{name: string, step: ?string, node: string, watermark: ?Moment, learned_lag: ?number, is_idle: boolean,
 *   quiet: ?number, holds_back: boolean}} Split
 * @typedef {{reason: string, place: string, error: string, record: string}} Sample
 * @typedef {{name: string, calls: number, time: number, memory_bytes: number, restarts: number}} PluginUse
 * @typedef {{name: string, workers: number, open_splits: number, record_rate: number, busy: number,
 *   back_pressure: number, state_bytes: number, disk_bytes: number}} Member
 * @typedef {{records: number, rows: number, late: number, bad: number, skipped: number}} Counts
 * @typedef {{number: ?number, saved: ?Moment, longest_pause: number, state_bytes: number,
 *   written_bytes: number}} Checkpoints
 * @typedef {{columns: string[], rows: (?string)[][]}} Answer
 * @typedef {{at: Moment, text: string}} Message
 * @typedef {{uptime: number, counts: Counts, remedy_for_lateness: ?string, has_rates: boolean, record_rate: number,
 *   row_rate: number, back_pressure: number, watermark: ?Moment, vertices: import("./graph.js").Vertex[],
 *   splits: Split[], open_splits: number, awaits_splits: boolean, samples: Sample[], plugins: PluginUse[],
 *   checkpoints: ?Checkpoints, nodes: Member[], exchanged_bytes: number, lost_nodes: string[], returned_nodes: string[],
 *   answer: ?Answer, slots: [table: string, bytes: number][], restarts: Message[], warnings: Message[]}} Job
 * @typedef {{name: string, colour: string, latest: ?number}} Key
 * @typedef {{key: string, column: string, keys: Key[], svg: string} | string} Chart a string says why there is none
 */

/** From this share of the workers' time, back pressure is marked. */
const HIGH_SHARE = 0.5;

/** @param {?Checkpoints} checkpoints @returns {[string, string]} */
function lastCheckpoint(checkpoints) {
  if (!checkpoints) return ["Off", "no --checkpoint"];
  if (!checkpoints.saved) return ["None yet", ""];
  const ago = duration(Math.max(0, checkpoints.saved.age));
  const size = `wrote ${bytes(checkpoints.written_bytes)} of ${bytes(checkpoints.state_bytes)}`;
  return [`${ago} ago`, `no. ${checkpoints.number}, pause ≤ ${duration(checkpoints.longest_pause)}, ${size}`];
}

/** @param {Job} job @param {boolean} hasRates */
function showFigures({ counts, watermark, back_pressure: pressure, ...job }, hasRates) {
  /** @param {string} name @param {string} value @param {string} note */
  const figure = (name, value, note, tone = "") =>
    element("div", tone, element("dt", "", name), element("dd", "", element("strong", "", value), element("small", "", note)));
  /** @param {string} name @param {number} perSecond @param {number} total */
  const flow = (name, perSecond, total) =>
    hasRates ? figure(name, rate(perSecond), `${whole(total)} in all`) : figure(name, whole(total), "in all");
  const distance = watermark && `${duration(Math.abs(watermark.age))} ${watermark.age < 0 ? "ahead of" : "behind"} the clock`;
  const lateNote = job.remedy_for_lateness ? `${job.remedy_for_lateness} keeps all` : "";
  const isPressed = hasRates && pressure > HIGH_SHARE;
  fill(
    "#figures",
    flow("Records in", job.record_rate, counts.records),
    flow("Rows out", job.row_rate, counts.rows),
    figure("Watermark", watermark ? timeOfDay(watermark) : "None", distance ?? ""),
    figure("Back pressure", hasRates ? percent(pressure) : "–", "of the workers' time", isPressed ? "waiting" : ""),
    figure("Late events", whole(counts.late), counts.late ? lateNote : "none left out", counts.late ? "waiting" : ""),
    figure("Bad records", whole(counts.bad), `and ${whole(counts.skipped)} skipped`, counts.bad ? "trouble" : ""),
    figure("Last checkpoint", ...lastCheckpoint(job.checkpoints)),
    ...job.slots.map(([name, size]) => figure("Slot backlog", bytes(size), name)),
  );
}

/** @param {Chart} chart */
function showChart(chart) {
  fill("#column", typeof chart === "string" ? "" : ordered(`${chart.column} by window end`));
  if (typeof chart === "string") return fill("#chart", element("p", "empty", chart));
  // As an image, the SVG can run nothing.
  const picture = new Image();
  picture.decoding = "sync";
  picture.src = `data:image/svg+xml,${encodeURIComponent(chart.svg)}`;
  picture.alt = `${chart.column} of the top keys over time`;
  const named = (/** @type {Key} */ { name, colour }) => {
    const swatch = element("i", "");
    swatch.style.background = colour;
    return element("span", "key", swatch, ordered(name || (chart.key ? "(empty)" : "all events")));
  };
  return fill("#chart", picture, table(chart.keys, "", [
    [chart.key ? `Key: ${chart.key}` : "No key", "text", named],
    [`Latest ${chart.column}`, "number", ({ latest }) => (latest === null ? "" : precise(latest))],
  ]));
}

/** @param {Split} split */
function splitState({ holds_back, is_idle }) {
  if (holds_back) return tag("waiting", "holds the job back");
  return is_idle ? tag("", "idle") : "";
}

/** @param {Job} job @param {boolean} hasEnded */
function showSplits({ splits, open_splits: open, awaits_splits: awaitsMore, nodes }, hasEnded) {
  const whenEmpty = awaitsMore && !hasEnded ? "There is nothing to read now. New input is read as it appears." : "No split is open.";
  const named = (/** @type {Split} */ { name, step, node }) =>
    element("div", "", ordered(name), element("small", "", step ? ` in ${step}` : "", nodes.length > 1 ? ` on ${node}` : ""));
  fill("#split-count", splits.length < open ? `the slowest ${splits.length} of ${whole(open)}` : "slowest first");
  fill("#splits", table(splits, whenEmpty, [
    ["Split", "text", named],
    ["Watermark", "", ({ watermark }) => (watermark ? dateAndTime(watermark.time) : "none")],
    ["Learned lag", "number", ({ learned_lag: lag }) => (lag === null ? "" : duration(lag))],
    ["Silent for", "number", ({ quiet }) => (quiet !== null && quiet >= 1 ? duration(quiet) : "")],
    ["", "number", splitState],
  ]));
}

/** @param {Job} job @param {boolean} hasRates */
function showNodes({ nodes, lost_nodes: lost, returned_nodes: back, exchanged_bytes: exchanged }, hasRates) {
  /** @param {(node: Member) => string} figure @returns {(node: Member | string) => string} */
  const unlessLost = (figure, isKnown = true) => (node) => (typeof node === "string" || !isKnown ? "" : figure(node));
  const standing = (/** @type {string} */ node) => (back.includes(node) ? tag("waiting", "back, and unused") : tag("trouble", "lost"));
  const named = (/** @type {Member | string} */ node) =>
    typeof node === "string" ? element("span", "", `${node} `, standing(node)) : node.name;
  fill("#exchanged", nodes.length > 1 ? `${bytes(exchanged)} exchanged` : "");
  fill("#nodes", table([...nodes, ...lost], "", [
    ["Node", "text", named],
    ["Splits", "number", unlessLost((node) => whole(node.open_splits))],
    ["Records", "number", unlessLost((node) => rate(node.record_rate), hasRates)],
    ["Busy", "number", unlessLost((node) => percent(node.busy), hasRates)],
    ["Back pressure", "number", unlessLost((node) => percent(node.back_pressure), hasRates)],
    ["State", "number", unlessLost((node) => bytes(node.state_bytes))],
    ["On disk", "number", unlessLost((node) => bytes(node.disk_bytes))],
  ]));
}

/** @param {PluginUse[]} plugins */
function showPlugins(plugins) {
  fill("#plugins", table(plugins, "No plugin has started.", [
    ["Plugin", "text", (plugin) => ordered(plugin.name)],
    ["Calls", "number", (plugin) => whole(plugin.calls)],
    ["Time", "number", (plugin) => duration(plugin.time)],
    ["Memory", "number", (plugin) => bytes(plugin.memory_bytes)],
    ["Restarts", "number", ({ restarts }) => (restarts ? tag("trouble", whole(restarts)) : "0")],
  ]));
}

/** @param {Sample[]} samples */
function showSamples(samples) {
  fill("#samples", table(samples, "None.", [
    ["", "", ({ reason }) => tag(reason === "bad" ? "trouble" : "waiting", reason)],
    ["Where", "text", (sample) => ordered(sample.place)],
    ["Why", "text", (sample) => prose(sample.error)],
    ["Record", "text", (sample) => element("code", "", ordered(sample.record))],
  ]));
}

/** @param {?Answer} answer */
function showAnswer(answer) {
  find("#answer").hidden = !answer;
  if (!answer) return;
  fill("#answer div", table(answer.rows, "No row has changed in this run.", answer.columns.map((name, column) => [
    name, "text", (row) => (row[column] === null ? element("small", "", "null") : ordered(row[column])),
  ])));
}

/** @param {Message[]} messages */
const timed = (messages) => messages.map(({ at, text }) => ({ time: at.time, text }));

/** @param {Job} job @param {Chart} chart @param {?import("./graph.js").Layout} layout @param {boolean} hasEnded */
export function showJob(job, chart, layout, hasEnded) {
  const hasRates = job.has_rates && !hasEnded;
  const workers = count(job.nodes.length * job.nodes[0].workers, "worker");
  fill("#about", `${workers} on ${count(job.nodes.length, "node")}, ${hasEnded ? "ran" : "running"} for ${duration(job.uptime)}`);
  showFigures(job, hasRates);
  showGraph(job.vertices.map((vertex) => ({ ...vertex, is_limit: vertex.is_limit && hasRates })), layout, hasRates);
  showAnswer(job.answer);
  showChart(chart);
  showSplits(job, hasEnded);
  showNodes(job, hasRates);
  showPlugins(job.plugins);
  showSamples(job.samples);
  showMessages("#restarts", timed(job.restarts));
  showMessages("#warnings", timed(job.warnings));
}
