// Builds the page. Users' text enters it only as text nodes.

import { dateAndTime } from "./format.js";

/** @typedef {string | Node} Content */

/** They would reorder the text around them, and cannot be seen. */
const DIRECTION_MARKS = /[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/gu;
/** Words of the scripts that are written from right to left, with the spaces between them. */
const RIGHT_TO_LEFT = /([\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]+(?: +[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+)*)/u;

/** Words between backticks. An operator's title may end in its step's name, between two more. */
const QUOTED = /`([^`\n]+(?:(?<= )`[^`\n]+`(?=`))?)`/u;

/** @param {string} tag @param {string} className @param {Content[]} children */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * Text whose parts stay in the order in which they were written, whatever their direction.
 * @param {string} text
 */
export function ordered(text) {
  const visible = text.replace(DIRECTION_MARKS, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const parts = visible.split(RIGHT_TO_LEFT).map((part, index) => (index % 2 ? element("bdi", "", part) : part));
  return element("span", "", ...parts.filter((part) => part !== ""));
}

/**
 * A message, with its line breaks, and with what it has between backticks set as code.
 * @param {string} text
 */
export function prose(text) {
  const parts = text.split(QUOTED).map((part, index) => (index % 2 ? element("code", "", ordered(part.replaceAll("`", ""))) : ordered(part)));
  return element("span", "prose", ...parts);
}

/** @param {string} tone @param {string} text */
export const tag = (tone, text) => element("span", `tag ${tone}`, text);

/** @param {string} name @param {Record<string, string | number>} attributes @param {string} text */
export function shape(name, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  Object.entries(attributes).forEach(([attribute, value]) => made.setAttribute(attribute, String(value)));
  made.textContent = text;
  return made;
}

/** @param {string} selector */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/**
 * Leaves alone what has not changed, so that text can be selected.
 * @param {string} selector @param {Content[]} children
 */
export function fill(selector, ...children) {
  const place = find(selector);
  const next = /** @type {HTMLElement} */ (place.cloneNode());
  next.append(...children);
  if (!next.isEqualNode(place)) place.replaceChildren(...next.childNodes);
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {string} whenEmpty
 * @param {[heading: string, className: string, cell: (row: Row) => Content][]} columns
 */
export function table(rows, whenEmpty, columns) {
  if (rows.length === 0) return element("p", "empty", whenEmpty);
  const head = element("tr", "", ...columns.map(([heading, className]) => element("th", className, ordered(heading))));
  const cells = (/** @type {Row} */ row) => columns.map(([heading, className, cell]) => {
    const made = element("td", className, cell(row));
    // On a phone, a row is a list, and each cell shows its heading.
    made.dataset.heading = heading;
    return made;
  });
  const body = rows.map((row) => element("tr", "", ...cells(row)));
  return element("table", "", element("thead", "", head), element("tbody", "", ...body));
}

/**
 * @param {string} selector of a section that is there only if it has messages
 * @param {{time: string, text: string}[]} messages
 */
export function showMessages(selector, messages) {
  find(selector).hidden = messages.length === 0;
  fill(`${selector} div`, table(messages, "", [
    ["When", "when", ({ time }) => dateAndTime(time)],
    ["What", "text", ({ text }) => prose(text)],
  ]));
}
