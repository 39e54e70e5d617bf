import assert from "node:assert/strict";
import { test } from "node:test";
import { runPhase } from "stagehost/testing";
import sitemap from "./main.ts";

function run(address: string) {
  const metadata = { name: "shop", annotations: { "examples.stagehost.dev/public-url": address } };
  const state = { "website/objects": [{ kind: "ConfigMap", data: { "index.html": "" } }] };
  return runPhase(sitemap, "normal", "add-sitemap", { apiVersion: "examples.stagehost.dev/v2", kind: "Website", metadata }, { state });
}

test("the pages get a sitemap", async () => {
  const data = {
    "index.html": "",
    "sitemap.txt": "https://shop.example.com/\n",
    "robots.txt": "Sitemap: https://shop.example.com/sitemap.txt\n",
  };
  assert.deepEqual((await run("https://shop.example.com")).state["website/objects"], [{ kind: "ConfigMap", data }]);
});

test("what is not a URL stops the pass", async () => {
  assert.equal((await run("shop:8080")).outcome, "stop");
});
