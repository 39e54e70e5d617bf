// This does what ../bundle does. It declares its kind with zod, as a plugin usually would.

import { kind, plugin, provider, type ObjectOf, type Phase } from "stagehost";
import * as z from "zod";

const Bundle = kind({
  apiVersion: "bench.stagehost.dev/v1",
  kind: "Bundle00",
  plural: "bundle00s",
  spec: z.object({ value: z.string(), children: z.int().optional(), reads: z.string().optional() }),
  status: z.object({ build: z.string() }),
});

const apply: Phase<ObjectOf<typeof Bundle>> = async ({ object: { metadata, spec, status }, kube }) => {
  if (spec.reads) {
    await kube.get({ apiVersion: "v1", kind: "ConfigMap", name: spec.reads });
  }
  const children = Array.from({ length: spec.children ?? 3 }, (_, i) => ({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: `${metadata.name}-${String(i)}` },
    data: { value: spec.value },
  }));
  status.build = "0";
  await kube.apply(children);
};

export default plugin(
  { name: "bundle00", permissions: { kube: [{ apiGroups: [""], resources: ["configmaps"], verbs: ["get", "apply"] }] } },
  provider({ ...Bundle, crd: undefined }, { ownsStatus: true, normal: { apply } }), // the benchmark installs the CRD
);
