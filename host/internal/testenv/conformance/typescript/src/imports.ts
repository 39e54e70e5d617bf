import { HostError } from "stagehost";
import * as metrics from "stagehost/metrics";
import { exec } from "stagehost/pod";
import { connect } from "stagehost/tcp";
import { configMap, language, type ProbeContext } from "./probe.ts";

type ConfigMap = ReturnType<typeof configMap>;

export async function callEveryImport(context: ProbeContext) {
  const { spec, status } = context.object;
  if (spec.do !== "call" || status.seen) {
    return;
  }
  const seen = { ...(await callKube(context)), ...callServices(context), ...(await callNetwork(context)) };
  context.event("Called", "every import");
  metrics.add("calls_total", 1, { of: "all" });
  context.requeueAfter(3_600_000);
  status.seen = seen;
}

function reasonOf(error: unknown): string {
  return error instanceof HostError ? error.reason : String(error);
}

async function callKube({ kube }: ProbeContext) {
  const ref = { apiVersion: "v1", kind: "ConfigMap", name: `${language}-loose` };
  const absent = (await kube.get(ref)) === undefined;
  await kube.create(configMap(ref.name, "created"));
  return {
    absent,
    patched: (await kube.patch<ConfigMap>(ref, { data: { v: "patched" } })).data.v,
    got: (await kube.get<ConfigMap>(ref))?.data.v,
    listed: (await kube.list({ apiVersion: "v1", kind: "ConfigMap", fieldSelector: `metadata.name=${ref.name}` })).length,
    again: await kube.create(configMap(ref.name, "created")).catch(reasonOf),
    gone: await kube.delete(ref),
    children: (await kube.children()).length,
    discovered: (await kube.discover("apps/v1", "Deployment")).resource,
    clusters: await kube.clusters().catch(reasonOf),
    exec: await exec({ name: "absent", command: ["true"] }).catch(reasonOf),
  };
}

function callServices({ state, cache, codec, cel }: ProbeContext) {
  state.set("k", [1]);
  cache.set("k", "kept", 60_000);
  return {
    state: state.get("k"),
    cache: cache.get("k"),
    yaml: codec.decodeYAML("a: 1\n---\nb: é"),
    gzip: new TextDecoder().decode(codec.gunzip(codec.gzip("zipped"))),
    checked: cel.check({ expressions: ["x + 1"], variables: [{ name: "x" }] }).results?.[0]?.variables,
    evaluated: cel.evaluate({ expressions: ["x + 1"], variables: [{ name: "x", value: 2 }] })[0]?.value,
  };
}

async function callNetwork({ ref }: ProbeContext) {
  const domain = `.${ref.namespace ?? ""}.svc`;
  const response = await fetch(new URL(`http://web${domain}`), { method: "PUT", headers: { "X-Question": "why" }, body: "é" });

  const connection = await connect(`echo${domain}:6379`);
  await connection.write("ping");
  let tcp = "";
  for (let data = await connection.read(); data; data = await connection.read()) {
    tcp += new TextDecoder().decode(data);
  }
  await connection.close();
  return { fetch: [response.status, response.headers.get("x-answer"), await response.text()], tcp };
}
