// Exports the plugin as `wit/processor.wit` describes.

import plugin from "../plugin.js";
import { describe, liftOptions, liftRows, lowerColumns, lowerRow, lowerSchema, reporting } from "./interface.js";
import { Keys } from "./keys.js";

/** @import { Options } from "../millrace.js" */
/** @import { Cell, Schema, Settings, Table, UtcOffset } from "./interface.js" */
/** @import { Piece, Woken } from "./keys.js" */
/** @typedef {{origin: number, time: number, cells: Cell[]}[]} Given */

const SAVED_AT_ONCE = 1 << 20;
const END = 2n ** 63n - 1n;
const { reads = [], adds = [], emits, keyed = false, inTimeOrder = false } = plugin;
const writes = emits ?? adds;
const readTypes = reads.map((field) => field.type);

class Operator {
  watermark = -END - 1n;
  /** @type {ReturnType<Keys["save"]> | null} */
  unsaved = null;

  /**
   * @param {Options} options
   * @param {Schema} input
   */
  constructor(options, input) {
    this.options = options;
    this.keys = new Keys(options);
    this.keyFields = input.flatMap((field, index) => (keyed && field.use === "key" ? [index] : []));
  }

  /**
   * @param {Settings} settings
   * @param {Schema} input
   */
  static open(settings, input) {
    return [new Operator(liftOptions(settings), input), lowerSchema(writes)];
  }

  /**
   * @param {Given} given
   * @param {Woken} woken
   * @param {{index: number, message: string}[]} problems
   */
  output(given, woken, problems) {
    if (woken.length > 0 && !emits) throw new Error("a timer has no row to extend; give `emits` in place of `adds`");
    const rows = [...given, ...woken.map(([time, values]) => ({ time, cells: lowerRow(values, writes.length) }))];
    const times = BigInt64Array.from(emits ? rows : [], ({ time }) => BigInt(time));
    const cells = rows.map((row) => row.cells);
    const origins = Uint32Array.from(woken.length > 0 ? [] : given, ({ origin }) => origin);
    const table = { times, columns: lowerColumns(cells, writes.length), weights: new BigInt64Array() };
    return { table, origins, problems, watermark: this.watermark, more: false };
  }

  /** @param {{table: Table, groups: BigUint64Array, offsets: UtcOffset[]}} input */
  process({ table, groups, offsets }) {
    return reporting(() => {
      /** @type {[Given, Woken]} */
      const [given, woken] = [[], []];
      const problems = [];
      for (const [origin, { time, values }] of liftRows(table, table.times.length, offsets, readTypes).entries()) {
        const key = this.keyFields.map((field) => values[field]);
        const entry = this.keys.find(key, groups[origin]);
        const row = { time, values: values.slice(0, reads.length) };
        if (inTimeOrder) this.keys.wake(entry, time.getTime(), woken);
        try {
          const rows = keyed ? this.keys.process(entry, row) : plugin.process(row, entry.key, this.options);
          for (const cells of Array.from(rows, (values) => lowerRow(values, writes.length))) {
            given.push({ origin, time: time.getTime(), cells });
          }
        } catch (error) {
          problems.push({ index: origin, message: String(error) });
        }
      }
      return this.output(given, woken, problems);
    });
  }

  /** @param {bigint} watermark */
  advance(watermark) {
    this.watermark = watermark;
    return reporting(() => this.output([], this.keys.wakeAll(watermark === END ? Infinity : Number(watermark)), []));
  }

  resume() {
    throw "every output is one piece";
  }

  save() {
    return reporting(() => {
      const unsaved = (this.unsaved ??= this.keys.save());
      const pieces = [];
      for (let size = 0; size < SAVED_AT_ONCE; ) {
        const { done, value } = unsaved.next();
        if (done) break;
        pieces.push(value);
        size += 32 + value.data.length;
      }
      if (pieces.length === 0) this.unsaved = null;
      return pieces;
    });
  }

  /** @param {Piece[]} pieces */
  restore(pieces) {
    reporting(() => pieces.forEach((piece) => this.keys.restore(piece)));
  }
}

function plan() {
  const names = emits ? undefined : adds.map((field) => field.name);
  return { reads: { fields: lowerSchema(reads), all: false, mayLack: false }, adds: names, keyed, inTimeOrder };
}

export const processor = { Operator, describe: () => describe(plugin), plan };
