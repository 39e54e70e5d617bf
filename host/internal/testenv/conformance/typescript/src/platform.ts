// These scenarios are TypeScript's alone. They are about what the SDK adds to the engine.

import { configMap, type ProbeContext } from "./probe.ts";

const drawnAtStartUp = Math.random();

function depthOf(wanted: number): number {
  return wanted === 0 ? 0 : 1 + depthOf(wanted - 1);
}

export async function usePlatform({ object: { spec, status }, kube }: ProbeContext) {
  switch (spec.do) {
    case "platform":
      status.seen ??= await platform();
      break;
    case "forget":
      void kube.create({ ...configMap("a", "b"), kind: "Secret" });
      break;
    case "leave":
      setTimeout(() => undefined, 1);
      break;
    case "hang":
      await new Promise(() => undefined);
      break;
    case "recurse":
      depthOf(Infinity);
  }
}

async function platform() {
  const began = Date.now();
  await new Promise((resolve) => setTimeout(resolve, 20));
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode("abc"));
  console.error(new Error("it has a stack"));
  return {
    random: [Math.random() - drawnAtStartUp, crypto.randomUUID()],
    slept: Date.now() - began >= 20,
    digest: new Uint8Array(digest).toHex().slice(0, 8),
    url: new URL("../b c?x=é", "https://Example.com:443/a/a").href,
    text: [[...new TextEncoder().encode("é\0")], new TextDecoder().decode(new Uint8Array([0xf0, 0x9f, 0x98, 0x80, 0xff]))],
    cloned: structuredClone(new Map([["a", 1]])).get("a"),
    depth: depthOf(2000),
  };
}
