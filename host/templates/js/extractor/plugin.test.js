import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import plugin from "./plugin.js";

test("reads the sample", () => {
  const sample = readFileSync(new URL("sample.txt", import.meta.url));
  const first = sample.subarray(0, sample.indexOf("\n"));
  assert.deepEqual([...plugin.extract(first, {})], [["2024-03-01T10:00:05Z", "kitchen", 21.5]]);
});
