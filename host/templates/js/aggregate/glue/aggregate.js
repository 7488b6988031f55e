// Exports the plugin as `wit/aggregate.wit` describes.

import plugin from "../plugin.js";
import {
  describe,
  liftOptions,
  liftRows,
  lowerColumn,
  lowerType,
  lowerValue,
  pack,
  reporting,
  unpack,
} from "./interface.js";
import { freeze, migrated, thaw } from "./saved.js";

/** @import { Options, Saved } from "../millrace.js" */
/** @import { Packed, Settings, Table } from "./interface.js" */
/** @typedef {{count: number, states: Packed, owners: Uint32Array}} Groups */

const { parameters = ["number"], gives, needsTime = false, stateVersion = 0 } = plugin;

class Reducer {
  /** @param {Options} options */
  constructor(options) {
    this.options = options;
  }

  /** @param {Settings} settings */
  static open(settings) {
    return new Reducer(liftOptions(settings));
  }

  /** @param {Groups} groups */
  merged({ count, states, owners }) {
    /** @type {Map<number, Saved>} */
    const merged = new Map();
    for (const [index, state] of unpack(states).map(thaw).entries()) {
      const owner = owners[index];
      merged.set(owner, merged.has(owner) ? plugin.merge(merged.get(owner), state, this.options) : state);
    }
    return Array.from({ length: count }, (_, group) => (merged.has(group) ? merged.get(group) : plugin.start(this.options)));
  }

  /**
   * @param {Groups} groups
   * @param {{table: Table, owners: Uint32Array, areRetracted: boolean}[]} batches
   */
  update(groups, batches) {
    return reporting(() => {
      const states = this.merged(groups);
      for (const { table, owners, areRetracted } of batches) {
        const fold = areRetracted && plugin.retract ? plugin.retract : plugin.add;
        for (const [index, row] of liftRows(table, owners.length, [], parameters).entries()) {
          states[owners[index]] = fold.call(plugin, states[owners[index]], row, this.options);
        }
      }
      return pack(states.map(freeze));
    });
  }

  /** @param {Groups} groups */
  results(groups) {
    return reporting(() => lowerColumn(this.merged(groups).map((state) => lowerValue(plugin.result(state, this.options)))));
  }

  /**
   * @param {string} form
   * @param {Packed} states
   */
  migrate(form, states) {
    const [language, version] = form.split(" ");
    if (language !== "javascript") throw "its state was saved by a plugin in another language";
    return reporting(() => pack(unpack(states).map((state) => freeze(migrated(plugin, Number(version), thaw(state))))));
  }
}

function declare() {
  const stateForm = `javascript ${stateVersion}`;
  return { parameters: parameters.map(lowerType), gives: lowerType(gives), needsTime, retracts: "retract" in plugin, stateForm };
}

export const aggregate = { Reducer, describe: () => describe(plugin), declare };
