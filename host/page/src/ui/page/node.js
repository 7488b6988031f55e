// The sections of a node's page.

import { element, fill, ordered, prose, showMessages, table, tag } from "./dom.js";
import { dateAndTime, duration } from "./format.js";

/**
 * @typedef {{time: string, text: string}[]} History
 * @typedef {{name: ?string, own: string, members: string[], lost: [member: string, seconds: number][],
 *   history: History}} Cluster
 * @typedef {{name: string, state: string, nodes: string[], watermark: ?string, health: string, reason: string,
 *   detail: string, history: History}} SubmittedJob
 */

/** @param {SubmittedJob} job */
function link({ name }) {
  const made = element("a", "", ordered(name));
  made.setAttribute("href", `jobs/${encodeURIComponent(name)}/${location.search}`);
  return made;
}

/** @param {Cluster} cluster @param {SubmittedJob[]} jobs */
export function showNode({ name, own, members, lost, history }, jobs) {
  const silences = new Map(lost);
  const standing = (/** @type {string} */ member) => {
    const silence = silences.get(member);
    if (silence !== undefined) return tag("trouble", `lost for ${duration(silence)}`);
    return member === own ? tag("", "this node") : "";
  };
  fill("#about", ordered(name ? `Node ${own} of the cluster ${name}` : `Node ${own}`));
  fill("#members", table([...members, ...silences.keys()], "", [
    ["Member", "text", (member) => member],
    ["", "number", standing],
  ]));
  fill("#jobs", table(jobs, "No job has been submitted.", [
    ["Job", "text", link],
    ["State", "", ({ state, health }) => tag(state === "stopped" ? "" : health, state)],
    ["Nodes, coordinator first", "text", (job) => job.nodes.join(", ")],
    ["Watermark", "", ({ watermark }) => (watermark ? dateAndTime(watermark) : "")],
    ["Why", "text", ({ health, reason, detail }) => prose(health === "flowing" ? reason : `${reason}. ${detail}`)],
  ]));
  const ofJobs = jobs.flatMap((job) => job.history.map(({ time, text }) => ({ time, text: `\`${job.name}\`: ${text}` })));
  showMessages("#history", [...history, ...ofJobs].sort((one, other) => Date.parse(other.time) - Date.parse(one.time)));
}
