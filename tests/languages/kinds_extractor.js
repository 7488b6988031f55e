/**
 * Gives an event of each kind for a record, and skips an empty one.
 * @type {import("./millrace.js").Extractor}
 */
export default {
  name: "kinds",
  options: [{ name: "wait", type: "duration", help: "The whole number to give", default: "1s" }],
  fields: [{ name: "value", type: "any" }],
  framing: "u8",

  extract(record, options) {
    console.log(`${record.length} bytes`);
    const values = [null, true, options.wait, -(2n ** 100n) - 1n, 0.5, new Date(1500), "é", record];
    return record.length === 0 ? [] : values.map((value) => [value]);
  },
};
