import { show } from "./millrace.js";

/**
 * Writes each row as `name=value` pairs.
 * @type {import("./millrace.js").Formatter}
 */
export default {
  name: "{{name}}",
  summary: "A Millrace formatter",

  open: (fields) => ({
    row(values) {
      // Text is quoted and escaped, so that it cannot pass for another pair or row.
      const texts = values.map((value) => (typeof value === "string" ? JSON.stringify(value) : show(value)));
      return fields.map((field, index) => `${field.name}=${texts[index]}`).join(" ") + "\n";
    },
  }),
};
