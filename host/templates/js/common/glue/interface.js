// Between JavaScript's values and the types of `wit/types.wit`.

import { Decimal, LocalTime, PlainDate, PlainTime, decode, isNested, toJson } from "../millrace.js";

/** @import { About, Field, Options, Row, Type, Value } from "../millrace.js" */
/** @typedef {{data: Uint8Array, ends: Uint32Array}} Packed */
/** @typedef {{kinds: Uint8Array, words: BigInt64Array, strings: Packed, nanos: Uint32Array}} Column */
/** @typedef {{times: BigInt64Array, columns: Column[]}} Table */
/** @typedef {{since: bigint, seconds: number}} UtcOffset */
/** @typedef {[string, {val: Options[string]}][]} Settings */
/** @typedef {[kind: number, word: bigint, string: Uint8Array, nanos?: number]} Cell */
/** @typedef {{tag: string, val?: any}} TypeNode */
/** @typedef {{name: string, type: TypeNode[], use: Field["use"]}[]} Schema */

const [NULL, BOOLEAN, WHOLE, FLOAT, TIME, TEXT, BYTES, WIDE, DECIMAL, DATE, TIME_OF_DAY, JSON_TEXT] = Array(12).keys();
const MOST_DIGITS = 38;
const LEAST_WORD = -(2n ** 63n);
const GREATEST_WORD = 2n ** 63n - 1n;
const EMPTY = new Uint8Array();
const encoder = new TextEncoder();
const floatView = new Float64Array(1);
const wordView = new BigInt64Array(floatView.buffer);

/**
 * Makes an exception the call's error, rather than a crash.
 * @template T
 * @param {() => T} call
 */
export function reporting(call) {
  try {
    return call();
  } catch (error) {
    throw String(error);
  }
}

/** @param {About & {recordType?: string}} plugin */
export function describe({ name, version = "0.1.0", summary = "", options = [], recordType = "" }) {
  const specs = options.map((option) => ({ ...option, repeatable: false }));
  return { name, version, summary, options: specs, recordType, abilities: [] };
}

/**
 * @param {Type} type
 * @returns {TypeNode[]}
 */
export function lowerType(type) {
  if (typeof type === "string") return [{ tag: type }];
  if ("array" in type) return [{ tag: "array" }, ...lowerType(type.array)];
  if ("map" in type) return [{ tag: "map" }, ...lowerType(type.map)];
  if ("precision" in type) return [{ tag: "decimal", val: type }];
  const names = type.struct.map((member) => member.name);
  return [{ tag: "struct", val: names }, ...type.struct.flatMap((member) => lowerType(member.type))];
}

/**
 * Takes one type from the front of some nodes.
 * @param {Iterator<TypeNode>} nodes
 * @returns {Type}
 */
function liftType(nodes) {
  const { tag, val } = nodes.next().value;
  switch (tag) {
    case "decimal":
      return { precision: val.precision, scale: val.scale };
    case "array":
      return { array: liftType(nodes) };
    case "struct":
      return { struct: Array.from(val, (name) => ({ name, type: liftType(nodes) })) };
    case "map":
      return { map: liftType(nodes) };
    default:
      return tag;
  }
}

/**
 * @param {Field[]} fields
 * @returns {Schema}
 */
export function lowerSchema(fields) {
  return fields.map(({ name, type, use = "value" }) => ({ name, type: lowerType(type), use }));
}

/**
 * @param {Schema} schema
 * @returns {Field[]}
 */
export function liftSchema(schema) {
  return Array.from(schema, ({ name, type, use }) => ({ name, type: liftType(type.values()), use }));
}

/** @param {Settings} settings */
export function liftOptions(settings) {
  return Object.fromEntries(settings.map(([name, setting]) => [name, setting.val]));
}

/** @param {string | Uint8Array} piece */
export function encode(piece) {
  if (piece instanceof Uint8Array) return piece;
  if (typeof piece === "string") return encoder.encode(piece);
  throw new TypeError(`expected text or bytes, not ${typeof piece}`);
}

/** @param {Uint8Array[]} strings */
export function pack(strings) {
  let length = 0;
  const ends = Uint32Array.from(strings, (string) => (length += string.length));
  const data = new Uint8Array(length);
  strings.forEach((string, index) => data.set(string, ends[index] - string.length));
  return { data, ends };
}

/** @param {Packed} packed */
export function unpack({ data, ends }) {
  // The bindings make their arrays in another realm, for which `instanceof` does not hold.
  const bytes = new Uint8Array(data);
  const strings = new Array(ends.length);
  for (let index = 0, start = 0; index < strings.length; index++) {
    strings[index] = bytes.slice(start, (start = ends[index]));
  }
  return /** @type {Uint8Array[]} */ (strings);
}

/** @param {bigint} whole */
function lowerWide(whole) {
  return new Uint8Array(BigInt64Array.of(whole, whole >> 64n).buffer);
}

/** @param {Uint8Array} string It has a buffer of its own. */
function liftWide(string) {
  const [low, high] = new BigInt64Array(string.buffer, 0, 2);
  return (high << 64n) | BigInt.asUintN(64, low);
}

/** @param {Decimal} decimal */
function lowerDecimal({ units, scale }) {
  if (String(units).replace("-", "").length > MOST_DIGITS || !(scale >= 0 && scale <= MOST_DIGITS)) {
    throw new RangeError(`a decimal has at most ${MOST_DIGITS} digits`);
  }
  return Uint8Array.of(...lowerWide(units), scale);
}

/**
 * @param {Uint8Array} string
 * @param {Type} asked
 */
function liftDecimal(string, asked) {
  const decimal = new Decimal(liftWide(string), string[16]);
  if (asked !== "number") return decimal;
  return decimal.scale === 0 ? decimal.units : decimal.valueOf();
}

/**
 * A reviver for `JSON.parse` that keeps the digits of large whole numbers.
 * @param {string} _name
 * @param {unknown} value
 * @param {{source?: string}} context
 */
function keepDigits(_name, value, { source = "" } = {}) {
  return !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
}

/**
 * @param {Value | undefined} value
 * @returns {Cell}
 */
export function lowerValue(value) {
  if (typeof value === "string") return [TEXT, 0n, encode(value)];
  if (value === null || value === undefined) return [NULL, 0n, EMPTY];
  if (typeof value === "boolean") return [BOOLEAN, BigInt(value), EMPTY];
  if (typeof value === "number") {
    floatView[0] = value;
    return [FLOAT, wordView[0], EMPTY];
  }
  if (value instanceof Date) return [TIME, BigInt(value.getTime()), EMPTY, value instanceof LocalTime ? value.nanos : 0];
  if (value instanceof PlainDate) return [DATE, BigInt(value.days), EMPTY];
  if (value instanceof PlainTime) return [TIME_OF_DAY, BigInt(value.nanos), EMPTY];
  if (value instanceof Decimal) return [DECIMAL, 0n, lowerDecimal(value)];
  if (isNested(value)) return [JSON_TEXT, 0n, encode(toJson(value))];
  if (value instanceof Uint8Array) return [BYTES, 0n, value];
  if (typeof value !== "bigint") throw new TypeError(`a field cannot hold this ${typeof value}`);
  if (BigInt.asIntN(64, value) === value) return [WHOLE, value, EMPTY];
  if (BigInt.asIntN(128, value) !== value) throw new RangeError("a whole number has at most 128 bits");
  return [WIDE, 0n, lowerWide(value)];
}

/**
 * A column that is made a value at a time. The engine only interprets, and each typed array costs it much, so the usual
 * values get none of their own.
 */
export class ColumnBuilder {
  /** @type {(string | number | bigint | null | Cell)[]} */
  values = [];

  /**
   * Throws if a field cannot hold the value.
   * @param {Value | undefined} value
   */
  push(value) {
    const isUsual =
      typeof value === "string" ||
      typeof value === "number" ||
      value === null ||
      (typeof value === "bigint" && value >= LEAST_WORD && value <= GREATEST_WORD);
    this.values.push(isUsual ? value : lowerValue(value));
  }

  /** @returns {Column} */
  finish() {
    const { values } = this;
    const kinds = new Uint8Array(values.length);
    const words = new BigInt64Array(values.length);
    const floats = new Float64Array(words.buffer);
    const ends = new Uint32Array(values.length);
    const texts = [];
    for (let row = 0, length = 0; row < values.length; row++) {
      const value = values[row];
      if (typeof value === "string") {
        kinds[row] = TEXT;
        texts.push(value);
        length += value.length;
      } else if (typeof value === "number") {
        kinds[row] = FLOAT;
        floats[row] = value;
      } else if (typeof value === "bigint") {
        kinds[row] = WHOLE;
        words[row] = value;
      } else if (value !== null) {
        return this.finishCellByCell();
      }
      ends[row] = length;
    }
    const text = texts.join("");
    const data = encoder.encode(text);
    // Only ASCII has a byte for each of a string's units.
    if (data.length !== text.length) return this.finishCellByCell();
    return { kinds, words, strings: { data, ends }, nanos: new Uint32Array() };
  }

  finishCellByCell() {
    return lowerColumn(this.values.map((value) => (Array.isArray(value) ? value : lowerValue(value))));
  }
}

/**
 * @param {Value[]} values
 * @param {number} width
 */
export function lowerRow(values, width) {
  if (values.length !== width) throw new Error(`a row has ${values.length} values for ${width} fields`);
  return Array.from(values, lowerValue);
}

/**
 * @param {Cell[][]} rows
 * @param {number} width
 */
export function lowerColumns(rows, width) {
  return Array.from({ length: width }, (_, field) => lowerColumn(rows.map((row) => row[field])));
}

/**
 * @param {Cell[]} cells
 * @returns {Column}
 */
export function lowerColumn(cells) {
  return {
    kinds: Uint8Array.from(cells, (cell) => cell[0]),
    words: BigInt64Array.from(cells, (cell) => cell[1]),
    strings: pack(cells.map((cell) => cell[2])),
    nanos: Uint32Array.from(cells.some((cell) => cell[3]) ? cells : [], (cell) => cell[3] ?? 0),
  };
}

/**
 * @param {Column} column
 * @param {number} rows
 * @param {UtcOffset[]} offsets
 * @param {Type} asked The type that the plugin has asked for.
 * @returns {Value[]}
 */
export function liftColumn({ kinds, words, strings: packed, nanos }, rows, offsets, asked = "any") {
  const strings = unpack(packed);
  return Array.from({ length: rows }, (_, row) => {
    switch (kinds[kinds.length === 1 ? 0 : row]) {
      case BOOLEAN:
        return words[row] !== 0n;
      case WHOLE:
        return words[row];
      case FLOAT:
        wordView[0] = words[row];
        return floatView[0];
      case TIME:
        return liftTime(words[row], offsets, nanos[row]);
      case TEXT:
        return decode(strings[row]);
      case BYTES:
        return strings[row];
      case WIDE:
        return liftWide(strings[row]);
      case DECIMAL:
        return liftDecimal(strings[row], asked);
      case DATE:
        return new PlainDate(Number(words[row]));
      case TIME_OF_DAY:
        return new PlainTime(Number(words[row]));
      case JSON_TEXT:
        return JSON.parse(decode(strings[row]), keepDigits);
      default:
        return null;
    }
  });
}

/**
 * @param {bigint} millis
 * @param {UtcOffset[]} offsets
 */
function liftTime(millis, offsets, nanos = 0) {
  const offset = offsets.findLast(({ since }) => since <= millis) ?? offsets[0];
  // RFC 3339 has no seconds in an offset.
  return new LocalTime(Number(millis), Math.trunc((offset?.seconds ?? 0) / 60), nanos);
}

/**
 * @param {Table} table It may have no times.
 * @param {number} rows
 * @param {UtcOffset[]} offsets
 * @param {Type[]} asked The types that the plugin has asked for in the first columns.
 * @returns {Row[]}
 */
export function liftRows({ times, columns }, rows, offsets, asked = []) {
  const values = columns.map((column, index) => liftColumn(column, rows, offsets, asked[index]));
  return Array.from({ length: rows }, (_, row) => ({
    time: liftTime(times[row] ?? 0n, offsets),
    values: values.map((column) => column[row]),
  }));
}
