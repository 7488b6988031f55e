import assert from "node:assert/strict";
import { test } from "node:test";

import plugin from "./plugin.js";

test("text is quoted", () => {
  /** @type {import("./millrace.js").Field[]} */
  const fields = [
    { name: "k", type: "text" },
    { name: "n", type: "number" },
  ];
  assert.equal(plugin.open(fields, {}).row(["a b", 7n]), 'k="a b" n=7\n');
});
