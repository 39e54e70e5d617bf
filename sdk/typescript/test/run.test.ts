import assert from "node:assert/strict";
import { test } from "node:test";
import * as z from "zod";
import { extension, kind, plugin, provider, spoke, Wait, type Phase, type StoredObject } from "../src/index.ts";
import { runPhase, type TestOptions } from "../src/testing.ts";

const thing = { apiVersion: "a.test/v1", kind: "Thing", metadata: { name: "a", namespace: "here" }, status: { kept: 1, gone: 1 } };

function run(phase: Phase<StoredObject & { status: Record<string, unknown> }>, options?: TestOptions) {
  const tested = plugin({ name: "p" }, extension({ group: "a.test", kind: "Thing", stage: "normal", name: "n" }, phase));
  return runPhase(tested, "normal", "n", thing, options);
}

test("the status is kept though the phase throws, and an outcome survives wrapping", async () => {
  const result = await run(({ object }) => {
    object.status.gone = undefined;
    throw new Error("outer", { cause: new Wait("Soon", "inner") });
  });
  assert.deepEqual([result.outcome, result.reason, result.message, result.status], ["wait", "Soon", "outer", { gone: null }]);
});

test("a mistake in the code is a crash", async () => {
  await assert.rejects(
    run(({ object }) => void (object.status.absent as string).trim()),
    TypeError,
  );
});

test("a test can give objects and answers", async () => {
  const map = (namespace: string) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "m", namespace } });
  const result = await run(
    async ({ object, kube }) => {
      object.status.found = (await kube.list({ apiVersion: "v1", kind: "ConfigMap" })).length;
      object.status.body = await (await fetch("https://example.com")).text();
    },
    { objects: [map("here"), map("there")], answers: { http_fetch: ({ url }) => ({ status: 200, headers: {}, body: btoa(url) }) } },
  );
  assert.deepEqual(result.status, { found: 1, body: "https://example.com/" });
});

test("a client for another cluster goes there with the object's own ref", async () => {
  const clusters: unknown[] = [];
  await run(
    async ({ kube, ref }) => {
      await kube.in("edge").delete(ref);
    },
    {
      answers: { kube_delete: ({ cluster }) => ({ gone: clusters.push(cluster) > 0 }) },
    },
  );
  assert.deepEqual(clusters, ["edge"]);
});

test("what JSON cannot hold is not applied", async () => {
  for (const data of [Number.NaN, new Map()]) {
    const result = await run(({ kube }) => kube.apply({ ...thing, data }));
    assert.deepEqual([result.outcome, result.applied], ["retry", []]);
    assert.match(result.message ?? "", /^"data" is /);
  }
});

test("the host hears of an apply that cannot be encoded", async () => {
  const heard: unknown[] = [];
  await run(({ kube }) => kube.apply({ ...thing, data: Number.NaN }).catch(() => undefined), {
    answers: { kube_apply: (request) => ({ objects: [heard.push(request)] }) },
  });
  assert.deepEqual(heard, [{ objects: "unencodable" }]);
});

test("an outcome that is returned counts as thrown", async () => {
  const result = await run(() => new Wait("Soon", "not yet") as never);
  assert.deepEqual([result.outcome, result.reason], ["wait", "Soon"]);
});

test("a conversion that returns no spec is a crash", async () => {
  const version = (name: string) =>
    kind({ apiVersion: `a.test/${name}`, kind: "Thing", plural: "things", spec: z.object({ text: z.string() }) });
  for (const converted of [{ text: "bare" }, Promise.resolve({ spec: {} }), undefined]) {
    const convert = () => converted as never;
    const tested = plugin(
      { name: "p" },
      provider(version("v2"), { convert: [spoke(version("v1"), { toHub: convert, fromHub: convert })] }),
    );
    await assert.rejects(runPhase(tested, "convert", "convert", thing), /must return \{ spec \}/);
  }
});
