// The states and timers of a keyed processor.

import { Decimal, isNested, show } from "../millrace.js";
import plugin from "../plugin.js";
import { freeze, migrated, spell, thaw } from "./saved.js";

/** @import { Key, Options, Row, Value } from "../millrace.js" */
/** @typedef {{name: string, key: Key, group: bigint, wasSaved: boolean, hasChanged: boolean}} Entry */
/** @typedef {{group: bigint, timer?: bigint, data: Uint8Array}} Piece */
/** @typedef {[time: number, values: Value[]][]} Woken The rows that timers give. */

/**
 * As in the host, empty text is null, and a float that is whole is that whole number.
 * @param {Value} value
 */
function canonical(value) {
  if (typeof value === "number" && Number.isInteger(value)) return BigInt(value);
  return value === "" ? null : value;
}

/**
 * As in the host, numbers of any kind are one key if they are written alike.
 * @param {Value} value
 */
function identity(value) {
  if (!(value instanceof Decimal)) return isNested(value) ? show(value) : value;
  let { units, scale } = value;
  for (; scale > 0 && units % 10n === 0n; scale -= 1) units /= 10n;
  if (scale === 0) return units;
  const trimmed = new Decimal(units, scale);
  return String(trimmed.valueOf()) === String(trimmed) ? trimmed.valueOf() : trimmed;
}

/** @param {Value[]} values */
function nameOf(values) {
  return spell(values.map(identity));
}

export class Keys {
  /** @type {Map<string, Entry>} */
  entries = new Map();
  /** No timer is earlier, which spares most watermarks a look at every key. */
  earliest = Infinity;
  /** @type {Set<bigint>} The groups that a saved key has left. */
  vacated = new Set();

  /** @param {Options} options */
  constructor(options) {
    this.options = options;
  }

  /**
   * @param {Value[]} given
   * @param {bigint} group
   * @returns {Entry}
   */
  find(given, group) {
    const values = given.map(canonical);
    const name = nameOf(values);
    const entry = this.entries.get(name);
    if (!entry) return { name, key: { values, state: null, timer: null }, group, wasSaved: false, hasChanged: true };
    if (entry.group !== group && entry.wasSaved) this.vacated.add(entry.group);
    entry.group = group;
    return entry;
  }

  /**
   * Takes note of what the plugin has done to a key.
   * @param {Entry} entry
   */
  file(entry) {
    const { state, timer } = entry.key;
    this.earliest = Math.min(this.earliest, timer?.getTime() ?? Infinity);
    if ((state ?? timer ?? null) !== null) {
      this.entries.set(entry.name, entry);
      return;
    }
    this.entries.delete(entry.name);
    if (entry.wasSaved) this.vacated.add(entry.group);
  }

  /**
   * @param {Entry} entry
   * @param {Row} row
   */
  process(entry, row) {
    entry.hasChanged = true;
    try {
      return Array.from(plugin.process(row, entry.key, this.options));
    } finally {
      this.file(entry);
    }
  }

  /**
   * Runs a key's timers that are before a time, which is infinite at the end of input.
   * @param {Entry} entry
   * @param {number} before
   * @param {Woken} woken
   */
  wake(entry, before, woken) {
    const { key } = entry;
    while (key.timer && key.timer.getTime() < before) {
      entry.hasChanged = true;
      const time = key.timer;
      key.timer = null;
      for (const values of plugin.wake?.(time, key, this.options) ?? []) woken.push([time.getTime(), values]);
      if (before === Infinity) key.timer = null;
    }
  }

  /** @param {number} before */
  wakeAll(before) {
    /** @type {Woken} */
    const woken = [];
    if (this.earliest >= before) return woken;
    this.earliest = Infinity;
    for (const entry of this.entries.values()) {
      this.wake(entry, before, woken);
      this.file(entry);
    }
    return woken.sort(([one], [other]) => one - other);
  }

  /** @returns {Generator<Piece>} Each group that has changed. */
  *save() {
    /** @type {Map<bigint, Key[]>} */
    const groups = new Map(Array.from(this.vacated, (group) => [group, []]));
    this.vacated.clear();
    for (const { group, hasChanged } of this.entries.values()) if (hasChanged) groups.set(group, []);
    for (const entry of this.entries.values()) {
      if (groups.get(entry.group)?.push(entry.key)) Object.assign(entry, { wasSaved: true, hasChanged: false });
    }
    for (const [group, keys] of groups) {
      const earliest = keys.reduce((least, { timer }) => Math.min(least, timer?.getTime() ?? Infinity), Infinity);
      const data = keys.length > 0 ? freeze([plugin.stateVersion ?? 0, keys]) : new Uint8Array();
      yield { group, timer: earliest < Infinity ? BigInt(earliest) : undefined, data };
    }
  }

  /** @param {Piece} piece */
  restore({ group, data }) {
    const [version, keys] = thaw(data);
    const hasChanged = version !== (plugin.stateVersion ?? 0);
    for (const saved of keys) {
      const key = { ...saved, state: migrated(plugin, version, saved.state) };
      this.file({ name: nameOf(key.values), key, group, wasSaved: true, hasChanged });
    }
  }
}
