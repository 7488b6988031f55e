// What a Millrace plugin is made of. The default export of `plugin.js` is of one of the roles here.
// Whatever a plugin writes with `console` is logged under its name.

/**
 * One cell. A whole number is a `bigint`, and a float a `number`. A plugin gets each time as a `LocalTime`, and an
 * interval as its milliseconds.
 * @typedef {null | boolean | bigint | number | Decimal | Date | PlainDate | PlainTime | string | Uint8Array | Nested} Value
 */

/**
 * An array or a plain object. Inside it, a plugin gets what `JSON.parse` gives, so dates and times are text there;
 * but a whole number that a float cannot hold is a `bigint`.
 * @typedef {any[] | {[name: string]: any}} Nested
 */

/**
 * The type of a field. Any may hold null. A plugin that asks for a `number` gets a `bigint` or a `number`.
 * @typedef {"whole" | "float" | "number" | "text" | "bytes" | "boolean" | "date" | "time-of-day" | "time" | "interval"
 *   | "any" | {precision: number, scale: number} | {array: Type} | {struct: Field[]} | {map: Type}} Type
 */

/**
 * A named column. An extractor may fill a `time` with text or a number, for the host to read.
 * @typedef {object} Field
 * @property {string} name
 * @property {Type} type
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

/**
 * An event or a result. It has a value for each field that the plugin reads.
 * @typedef {{time: Date, values: Value[]}} Row
 */

/**
 * What a checkpoint keeps: values, and arrays, plain objects, maps and sets of such.
 * @typedef {any} Saved
 */

/**
 * What has state in checkpoints.
 * @typedef {object} Stateful
 * @property {number} [stateVersion] Raise this when the state comes to mean something else.
 * @property {(version: number, state: Saved) => Saved} [migrate]
 *   Makes a state of one that was saved with another version. Without this, such a checkpoint is refused.
 */

/**
 * Produces records, in splits that are read independently. An exception fails the job.
 * @typedef {object} Reads
 * @property {string} [recordType] With `json`, the bundled extractor reads the records.
 * @property {boolean} [live] Records arrive as they happen.
 * @property {boolean} [blocking] `read` may wait, as for `fetch`.
 * @property {(workers: number, options: Options) => Saved[]} [splits] Where each starts; one at 0, if not given.
 * @property {(position: Saved, options: Options) => Iterator<Item> | AsyncIterator<Item>} read
 */

/**
 * A record with the position after it, or how many milliseconds to wait.
 * @typedef {{record: string | Uint8Array, position: Saved} | {wait: number}} Item
 */

/** @typedef {About & Reads} Source */

/**
 * One key, and what is remembered for it. One with neither a state nor a timer takes no room.
 * @typedef {object} Key
 * @property {Value[]} values
 * @property {Saved} state Null at first.
 * @property {Date | null} timer Set it to have `wake` run once every row up to that time has come.
 */

/**
 * Turns rows into rows.
 * @typedef {object} Processes
 * @property {Field[]} [reads]
 * @property {Field[]} [adds] Each row that it gives has a value for each of these, and extends the row it was given.
 * @property {Field[]} [emits] If given, it gives new rows of just these instead, at the time of the row or the timer.
 * @property {boolean} [keyed] It has a state and a timer for each key. Otherwise it must remember nothing.
 * @property {boolean} [inTimeOrder] Rows wait for the watermark, and a key's rows and timers come in order of time.
 * @property {(row: Row, key: Key, options: Options) => Iterable<Value[]>} process
 *   Gives none or more rows. An exception makes the row a bad record; changes to the key stay.
 * @property {(time: Date, key: Key, options: Options) => Iterable<Value[]>} [wake]
 *   Runs a timer. To give rows, the plugin needs `emits`. At the end of input, a new timer is dropped.
 */

/** @typedef {About & Stateful & Processes} Processor */

/**
 * Works out a value from others, in any expression. The same arguments must give the same value.
 * @typedef {object} Calls
 * @property {Type[]} parameters
 * @property {Type} gives
 * @property {boolean} [takesNulls] Otherwise a null argument makes the result null, without a call.
 * @property {(values: Value[], options: Options) => Value} call An exception makes the row a bad record.
 */

/** @typedef {About & Calls} ScalarFunction */

/**
 * Folds the rows of a group into a value, in any order and grouping. An exception fails the job.
 * @typedef {object} Folds
 * @property {Type[]} [parameters] One or two; a number, if not given. Rows with a null are left out.
 * @property {Type} gives
 * @property {boolean} [needsTime] Whether it reads `row.time`.
 * @property {(options: Options) => Saved} start The state of no rows.
 * @property {(state: Saved, row: Row, options: Options) => Saved} add Returns the state with a row added.
 * @property {(state: Saved, row: Row, options: Options) => Saved} [retract] Returns the state with a row taken out again.
 * @property {(state: Saved, other: Saved, options: Options) => Saved} merge Returns the state of the rows of both.
 * @property {(state: Saved, options: Options) => Value} result The value of a group.
 */

/** @typedef {About & Stateful & Folds} Aggregate */

/**
 * Delivers rows, in transactions, as `wit/sink.wit` describes. Each method may be `async`. Any exception but
 * `Passing` fails the job.
 * @typedef {object} Transactions
 * @property {(rows: Row[]) => unknown} write Adds rows to the open transaction. After `Passing`, all come again.
 * @property {() => Saved} prepare Ends the open transaction so that it outlasts a crash. Returns what `commit` needs.
 * @property {(transaction: Saved) => unknown} commit
 *   Shows a prepared transaction, which an earlier run may have prepared, and may already have committed.
 * @property {() => unknown} [abort] Drops whatever earlier runs wrote and did not commit. Those rows will come again.
 */

/** @typedef {About & {open: (fields: Field[], options: Options) => Transactions}} Sink */

/** A sink's error that may pass. The host makes the same call again, after a pause that grows. */
export class Passing extends Error {}

/**
 * A point and three, six or nine digits, or nothing for zero.
 * @param {number} nanos
 */
function fraction(nanos) {
  return `.${String(nanos).padStart(9, "0")}`.replace(/\.?(000)+$/, "");
}

/** A time that knows the offset of the job's zone. */
export class LocalTime extends Date {
  /**
   * @param {number} millis
   * @param {number} offsetMinutes Local time minus UTC.
   * @param {number} nanos How far it is past its millisecond.
   */
  constructor(millis, offsetMinutes, nanos = 0) {
    super(millis);
    this.offsetMinutes = offsetMinutes;
    this.nanos = nanos;
  }

  /** In RFC 3339, with a fraction of a second if it has one. */
  toString() {
    const offset = this.offsetMinutes * 60_000;
    const seconds = new Date(this.getTime() + offset).toISOString().slice(0, -".000Z".length);
    const clock = seconds + fraction(this.getUTCMilliseconds() * 1e6 + this.nanos);
    const distance = new Date(Math.abs(offset)).toISOString().slice(11, 16);
    return clock + (offset === 0 ? "Z" : (offset > 0 ? "+" : "-") + distance);
  }
}

/** A day, in no zone. */
export class PlainDate {
  /** @param {number} days Since 1970-01-01. */
  constructor(days) {
    this.days = days;
  }

  /** As in `2024-03-01`. */
  toString() {
    return new Date(this.days * 86_400_000).toISOString().slice(0, 10);
  }
}

/** A time of day, in no zone. */
export class PlainTime {
  /** @param {number} nanos Since midnight. */
  constructor(nanos) {
    this.nanos = nanos;
  }

  /** As in `09:30:00`, with a fraction of a second if it has one. */
  toString() {
    return new Date(Math.floor(this.nanos / 1e6)).toISOString().slice(11, 19) + fraction(this.nanos % 1e9);
  }
}

/** An exact number of up to 38 digits. In arithmetic it stands for the nearest float. */
export class Decimal {
  /**
   * @param {bigint} units Its digits, without the point.
   * @param {number} scale How many of them follow the point.
   */
  constructor(units, scale) {
    this.units = units;
    this.scale = scale;
  }

  valueOf() {
    return Number(this.toString());
  }

  /** With every digit. */
  toString() {
    const sign = this.units < 0n ? "-" : "";
    const digits = String(sign ? -this.units : this.units).padStart(this.scale + 1, "0");
    return sign + (this.scale === 0 ? digits : `${digits.slice(0, -this.scale)}.${digits.slice(-this.scale)}`);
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
 * Whether it is an array or a plain object.
 * @param {unknown} value
 */
export function isNested(value) {
  return Array.isArray(value) || (value instanceof Object && Object.getPrototypeOf(value) === Object.prototype);
}

/**
 * A value without quotes or escapes: null as nothing, a time in RFC 3339, bytes in hexadecimal, and JSON.
 * @param {Value} value
 * @returns {string}
 */
export function show(value) {
  if (value instanceof Uint8Array) return Array.from(value, (byte) => byte.toString(16).padStart(2, "0")).join("");
  if (typeof value === "number" && Number.isInteger(value)) return value.toFixed(1);
  if (value instanceof Date && !(value instanceof LocalTime)) return String(new LocalTime(value.getTime(), 0));
  return isNested(value) ? toJson(value) : String(value ?? "");
}

/**
 * A value as JSON on one line, with every digit of its numbers.
 * @param {Value | undefined} value
 * @returns {string}
 */
export function toJson(value) {
  if (value === null || value === undefined) return "null";
  if (Array.isArray(value)) return `[${Array.from(value, toJson).join(",")}]`;
  if (isNested(value)) {
    const members = Object.entries(value).map(([name, member]) => `${JSON.stringify(name)}:${toJson(member)}`);
    return `{${members.join(",")}}`;
  }
  if (typeof value === "number" && !Number.isFinite(value)) throw new RangeError(`JSON cannot hold ${value}`);
  if (["boolean", "number", "bigint"].includes(typeof value) || value instanceof Decimal) return String(value);
  if (typeof value === "string" || [Date, PlainDate, PlainTime, Uint8Array].some((kind) => value instanceof kind)) {
    return JSON.stringify(show(value));
  }
  throw new TypeError(`JSON cannot hold a ${value.constructor.name}`);
}
