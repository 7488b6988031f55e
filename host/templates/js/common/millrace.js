// What a Millrace plugin is made of. The default export of `plugin.js` is an `Extractor` or a `Formatter`.
// Whatever a plugin writes with `console` is logged under its name.

/**
 * One cell. A whole number is a `bigint`, and a float a `number`. A formatter gets each time as a `LocalTime`.
 * @typedef {null | boolean | bigint | number | Date | string | Uint8Array} Value
 */

/**
 * A named column. An extractor may fill a `time` with text or a number, for the host to read.
 * @typedef {object} Field
 * @property {string} name
 * @property {"whole" | "float" | "number" | "text" | "bytes" | "boolean" | "time" | "any"} type
 * @property {"value" | "key" | "time" | "window-start" | "window-end"} [use]
 */

/**
 * An option that users can give with `--set`.
 * @typedef {object} Option
 * @property {string} name
 * @property {"text" | "whole" | "float" | "boolean" | "duration" | "time"} type
 * @property {string} help
 * @property {string} [default]
 */

/**
 * The options that were set or have a default. Durations and times are whole milliseconds.
 * @typedef {Record<string, string | bigint | number | boolean>} Options
 */

/**
 * What a plugin says of itself.
 * @typedef {{name: string, version?: string, summary?: string, options?: Option[]}} About
 */

/**
 * How a file is cut into records: as text, by a length before each, or into this many bytes each.
 * @typedef {"lines" | "json-values" | "u8" | "u16-be" | "u16-le" | "u32-be" | "u32-le" | "varint" | number} Framing
 */

/**
 * Turns records into events. Any instance may get any record, so it must remember nothing of them.
 * @typedef {object} Extracts
 * @property {Field[]} fields
 * @property {Framing} [framing] Lines, if not given.
 * @property {string[]} [timeFormats] As for `--time-format`, used if the job gives none.
 * @property {(record: Uint8Array, options: Options) => Iterable<Value[]>} extract
 *   Gives events, each with a value per field. With none the record is skipped; an exception makes it bad.
 */

/** @typedef {About & Extracts} Extractor */

/**
 * Turns rows into the text or bytes of one output. An exception fails the job.
 * @typedef {object} Writer
 * @property {() => string | Uint8Array} [header] What precedes the first row.
 * @property {(values: Value[]) => string | Uint8Array} row One row, with its line break.
 * @property {() => string | Uint8Array} [footer] What follows the last row.
 */

/** @typedef {About & {open: (fields: Field[], options: Options) => Writer}} Formatter */

/** A time that knows the offset of the job's zone. */
export class LocalTime extends Date {
  /**
   * @param {number} millis
   * @param {number} offsetMinutes Local time minus UTC.
   */
  constructor(millis, offsetMinutes) {
    super(millis);
    this.offsetMinutes = offsetMinutes;
  }

  /** In RFC 3339, with milliseconds if it has any. */
  toString() {
    const offset = this.offsetMinutes * 60_000;
    const clock = new Date(this.getTime() + offset).toISOString().replace(/(\.000)?Z$/, "");
    const distance = new Date(Math.abs(offset)).toISOString().slice(11, 16);
    return clock + (offset === 0 ? "Z" : (offset > 0 ? "+" : "-") + distance);
  }
}

const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/**
 * Reads UTF-8, and throws on anything else.
 * @param {Uint8Array} bytes
 */
export function decode(bytes) {
  return decoder.decode(bytes);
}

/**
 * Reads a whole number, or else a finite float, and throws on anything else.
 * @param {string} text
 */
export function parseNumber(text) {
  if (/^[-+]?\d{1,38}$/.test(text)) return BigInt(text);
  if (/^[-+.\de]+$/i.test(text) && Number.isFinite(Number(text))) return Number(text);
  throw new Error(`\`${text}\` is not a number`);
}

/**
 * A value without quotes or escapes: null as nothing, a time in RFC 3339, bytes in hexadecimal.
 * @param {Value} value
 */
export function show(value) {
  if (value instanceof Uint8Array) return Array.from(value, (byte) => byte.toString(16).padStart(2, "0")).join("");
  if (typeof value === "number" && Number.isInteger(value)) return value.toFixed(1);
  return String(value ?? "");
}
