// Draws a job's graph, which the host has laid out.

import { element, fill, find, ordered, shape, tag } from "./dom.js";
import { brief, bytes, percent, rate, whole } from "./format.js";

/**
 * @typedef {{step: string, label: string, is_output: boolean, taken: number, given: number, taken_rate: number,
 *   given_rate: number, busy: number, is_limit: boolean, state_bytes: number, disk_bytes: number,
 *   unmatched: ?number}} Vertex
 * @typedef {{left: number, top: number, width: number, height: number}} Card
 * @typedef {[x: number, y: number]} Point
 * @typedef {{from: number, to: number, points: Point[], route: ?string, route_at: Point}} Arrow
 * @typedef {{cards: Card[], arrows: Arrow[]}} Layout
 */

/** A graph that would have to be smaller than this to fit scrolls instead. */
const LEAST_ZOOM = 0.75;

/** @param {Vertex} vertex @param {boolean} hasRates if not, it shows totals */
function card(vertex, hasRates) {
  /** @param {string} name @param {string} value */
  const line = (name, value) => element("p", "", element("small", "", name), value);
  const label = element("strong", "", ordered(vertex.label));
  label.title = vertex.label;
  const level = element("div", "");
  level.style.width = percent(hasRates ? vertex.busy : 0);
  const busy = element("p", "", vertex.is_limit ? tag("waiting", "the limit") : element("small", "", "busy"), percent(vertex.busy));
  return element(
    "div",
    vertex.is_limit ? "vertex waiting" : "vertex",
    element("small", "", ordered(vertex.step)),
    label,
    ...(vertex.state_bytes ? [line("state", bytes(vertex.state_bytes))] : []),
    ...(vertex.disk_bytes ? [line("on disk", bytes(vertex.disk_bytes))] : []),
    ...(vertex.unmatched === null ? [] : [line("unmatched", whole(vertex.unmatched))]),
    line("in", hasRates ? rate(vertex.taken_rate) : brief(vertex.taken)),
    ...(vertex.is_output ? [] : [line("out", hasRates ? rate(vertex.given_rate) : brief(vertex.given))]),
    ...(hasRates ? [busy] : []),
    element("div", "meter", level),
  );
}

/** @param {Arrow} arrow */
function arrow({ from, to, points, route, route_at: [x, y] }) {
  const path = shape("path", { d: `M${points.join("L")}`, "marker-end": "url(#head)", "data-from": from, "data-to": to });
  return route ? [path, shape("text", { x, y }, route)] : [path];
}

/** @param {Vertex[]} vertices @param {?Layout} layout none if there are too many @param {boolean} hasRates */
export function showGraph(vertices, layout, hasRates) {
  const [graph, cards] = [find("#graph"), vertices.map((vertex) => card(vertex, hasRates))];
  graph.className = layout ? "laid-out" : "";
  if (layout) {
    layout.cards.forEach((place, index) => {
      Object.entries(place).forEach(([side, pixels]) => cards[index].style.setProperty(side, `${pixels}px`));
    });
    const corners = layout.cards.map(({ left, top, width, height }) => [left + width, top + height]);
    const points = [...corners, ...layout.arrows.flatMap((arrow) => arrow.points)];
    const width = Math.max(...points.map(([x]) => x)) + 2;
    graph.style.width = `${width}px`;
    graph.style.height = `${Math.max(...points.map(([, y]) => y)) + 2}px`;
    graph.style.zoom = String(Math.min(1, Math.max(LEAST_ZOOM, (find("#graph-frame").clientWidth - 1) / width)));
  }
  fill("#vertices", ...cards);
  fill("#arrows", ...(layout?.arrows.flatMap(arrow) ?? []));
}
