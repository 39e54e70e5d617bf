import "../src/testing.ts";
import assert from "node:assert/strict";
import { test } from "node:test";
import { parse, stringify } from "../src/json.ts";
import { jsonPatch, mergePatch } from "../src/patch.ts";

test("a merge patch has only what changed", () => {
  const before = { same: [1], nested: { same: 1, gone: 1 }, list: [1, 2] };
  const after = { same: [1], nested: { same: 1, constructor: "x" }, list: [1] };
  assert.deepEqual(mergePatch(before, after), { nested: { gone: null, constructor: "x" }, list: [1] });
});

test("a JSON patch escapes keys", () => {
  assert.deepEqual(jsonPatch({ m: { "a/b": 1, same: {} } }, { m: { "c~": [2], same: {} } }), [
    { op: "remove", path: "/m/a~1b" },
    { op: "add", path: "/m/c~0", value: [2] },
  ]);
});

test("no number loses a digit", () => {
  for (const text of ['{"a":9007199254740993}', "[-9223372036854775808,1.5,1e+21]", "9007199254740993", '["x,9007199254740993"]']) {
    assert.equal(stringify(parse(text)), text);
  }
  assert.deepEqual(parse("[9007199254740991,9007199254740992]"), [9007199254740991, 9007199254740992n]);
});
