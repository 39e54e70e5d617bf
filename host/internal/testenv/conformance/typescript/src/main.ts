// This is the TypeScript guest of TestTheSDKsConform. Its siblings do the same with the other SDKs.

import { extension, Invalid, plugin, provider, Retry, Skip, spoke, Stop, Wait } from "stagehost";
import * as z from "zod";
import { callEveryImport } from "./imports.ts";
import { usePlatform } from "./platform.ts";
import { configMap, language, Probe, ProbeV1, type ProbeContext } from "./probe.ts";

const Config = z.object({ value: z.string() });

function setDefaults({ object, request }: ProbeContext) {
  for (const item of object.spec.items ?? []) {
    item.size ??= 1;
  }
  if (request?.operation === "CREATE") {
    object.metadata.annotations = { "a.test/created": "yes" };
  }
}

function check({ object, old, warning }: ProbeContext) {
  if ((old?.spec.items?.length ?? 0) > (object.spec.items?.length ?? 0)) {
    warning("", "it has fewer items");
  }
  if (object.spec.do === "refuse") {
    throw new Invalid({ "spec.do": "is refused", "spec.items": "are too" });
  }
}

async function end({ object, kube, setLabel, setAnnotation }: ProbeContext) {
  setLabel("probed", "yes");
  setAnnotation("example.com/probed", "once");
  object.status.items = object.spec.items?.length ?? 0;
  switch (object.spec.do) {
    case "wait":
      throw new Wait("Asked", "it waits");
    case "stop":
      throw new Stop("Asked", "it stops");
    case "skip":
      console.log(language, "skips");
      throw new Skip("Asked", "it skips");
    case "retry":
      throw new Retry("Asked", "it retries");
    case "fail":
      await kube.get({ apiVersion: "v1", kind: "Secret", name: "a" });
      break;
    case "crash":
      throw new TypeError("it was asked to");
  }
}

async function apply({ object, config, kube }: ProbeContext) {
  const { value } = Config.parse(config);
  await kube.apply((object.spec.items ?? []).map(({ name }) => configMap(`${language}-${name}`, value)));
}

function report({ previous, setCondition, removeCondition }: ProbeContext) {
  if (previous?.phase && previous.outcome !== "continue") {
    setCondition("Ended", "Unknown", "Early", `${previous.outcome} in ${previous.phase}`);
  } else {
    removeCondition("Ended");
  }
}

function linger({ object }: ProbeContext) {
  if (object.metadata.labels?.linger) {
    throw new Wait("Lingering", "it has the label");
  }
}

export default plugin(
  {
    name: language,
    permissions: {
      kube: [{ apiGroups: [""], resources: ["configmaps", "pods/exec"], verbs: ["*"] }],
      http: [{ origin: "http://web.{namespace}.svc" }],
      tcp: [{ address: "echo.{namespace}.svc:6379" }],
    },
  },
  provider(Probe, {
    convert: [
      spoke(ProbeV1, {
        toHub: ({ spec }) => ({ spec: { do: spec.action, items: spec.items } }),
        fromHub: ({ spec }) => ({ spec: { action: spec.do, items: spec.items } }),
      }),
    ],
    mutate: { default: setDefaults },
    validate: { check },
    preflight: { end },
    normal: { apply, call: callEveryImport, platform: usePlatform },
    status: { report },
    delete: { linger },
  }),
  extension(
    { group: "examples.stagehost.dev", kind: "Website", stage: "normal", before: "publish", name: "sign" },
    ({ ref, setCondition }) => {
      setCondition(language, true, "Signed", ref.name);
    },
  ),
);
