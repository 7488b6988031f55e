/**
 * A sum in which each retraction leaves a thousand, to show that it was called.
 * @type {import("./millrace.js").Aggregate}
 */
export default {
  name: "my-aggregate",
  summary: "Sums",
  gives: "float",

  start: () => 0,
  add: (sum, { values: [value] }) => Number(sum) + Number(value),
  retract: (sum, { values: [value] }) => Number(sum) - Number(value) + 1000,
  merge: (one, other) => Number(one) + Number(other),
  result: (sum) => Number(sum),
};
