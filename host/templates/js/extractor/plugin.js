import { decode, parseNumber } from "./millrace.js";

/**
 * Reads lines such as `2024-03-01T10:00:05Z kitchen 21.5`.
 * @type {import("./millrace.js").Extractor}
 */
export default {
  name: "{{name}}",
  summary: "A Millrace extractor",
  fields: [
    { name: "at", type: "time", use: "time" },
    { name: "sensor", type: "text", use: "key" },
    { name: "celsius", type: "number" },
  ],

  // An exception makes the record a bad one. The host reads the time's text.
  *extract(record) {
    const words = decode(record).trim().split(/\s+/);
    if (words.length !== 3) throw new Error("expected `TIME SENSOR CELSIUS`");
    const [at, sensor, celsius] = words;
    yield [at, sensor, parseNumber(celsius)];
  },
};
