// Exports the plugin as `wit/extractor.wit` describes.

import plugin from "../plugin.js";
import { ColumnBuilder, describe, liftOptions, lowerSchema, unpack } from "./interface.js";

/** @import { Options } from "../millrace.js" */
/** @import { Packed, Settings } from "./interface.js" */

const { fields, framing = "lines", timeFormats = [] } = plugin;
const isText = framing === "lines" || framing === "json-values";

class Parser {
  /** @param {Options} options */
  constructor(options) {
    this.options = options;
  }

  /** @param {Settings} settings */
  static open(settings) {
    const schema = lowerSchema(fields);
    const binary = { tag: typeof framing === "number" ? "fixed-size" : "length-prefixed", val: framing };
    const layout = { schema, framing: isText ? { tag: framing } : binary, start: 0, timeFormats };
    return [new Parser(liftOptions(settings)), layout];
  }

  /** @param {Packed} records */
  extract(records) {
    const builders = fields.map(() => new ColumnBuilder());
    const origins = [];
    const problems = [];
    let skipped = 0;
    const all = unpack(records);
    for (let index = 0; index < all.length; index++) {
      const rows = origins.length;
      try {
        for (const event of plugin.extract(all[index], this.options)) {
          if (event.length !== builders.length) {
            throw new Error(`a row has ${event.length} values for ${builders.length} fields`);
          }
          for (let field = 0; field < builders.length; field++) builders[field].push(event[field]);
          origins.push(index);
        }
        if (origins.length === rows) skipped += 1;
      } catch (error) {
        problems.push({ index, message: String(error) });
        origins.length = rows;
        for (const builder of builders) builder.values.length = rows;
      }
    }
    const columns = builders.map((builder) => builder.finish());
    const absent = new Uint32Array();
    return { rows: origins.length, columns, origins: new Uint32Array(origins), problems, skipped, absent };
  }
}

export const extractor = { Parser, describe: () => describe(plugin), readsText: () => isText };
