import assert from "node:assert/strict";
import { test } from "node:test";
import * as z from "zod";
import { structuralSchema } from "../src/schema.ts";

const open = { "x-kubernetes-preserve-unknown-fields": true };

test("a schema becomes structural", () => {
  for (const [schema, want] of [
    [z.enum(["a", "b"]).default("a").describe("Pick."), { type: "string", enum: ["a", "b"], default: "a", description: "Pick." }],
    [z.strictObject({ a: z.boolean().optional() }), { type: "object", properties: { a: { type: "boolean" } } }],
    [z.looseObject({}), { type: "object", properties: {}, ...open }],
    [z.record(z.string(), z.unknown()), { type: "object", additionalProperties: open }],
    [z.union([z.string(), z.int()]), { "x-kubernetes-int-or-string": true }],
    [z.array(z.email()).max(2), { type: "array", maxItems: 2, items: { type: "string", format: "email" } }],
    [z.number().positive().nullable(), { type: "number", minimum: 0, exclusiveMinimum: true, nullable: true }],
  ] as const) {
    assert.deepEqual(structuralSchema("spec", schema), want);
  }
});

test("what a CRD cannot check is refused by its path", () => {
  for (const field of [
    z.string().refine((text) => text !== ""),
    z.string().trim(),
    z.string().transform(Number),
    z.number().catch(0),
    z.union([z.string(), z.boolean()]),
    z.record(z.string().min(2), z.string()),
    z.union([z.int().min(1), z.string()]),
    z.union([z.int(), z.literal("auto")]),
    z.tuple([z.int(), z.string()]),
    z.object({}).catchall(z.string()),
    z.string().regex(/x/i),
    z.httpUrl(),
  ]) {
    assert.throws(() => structuralSchema("spec", z.object({ field })), /^Error: spec\.field: /);
  }
});
