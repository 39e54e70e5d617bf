import type * as abi from "./abi.ts";
import { call } from "./host.ts";
import { Kube } from "./kube.ts";
import type { StoredObject } from "./object.ts";
import { cache, cel, codec, state } from "./services.ts";

/** Context is what a phase works with. It can be destructured, and is valid until the phase ends. */
export interface Context<T> {
  /**
   * The reconciled object. Changes to its status are stored at the end of the pass, even if the phase throws. In the
   * stages mutate and convert every change is kept. Otherwise use kube.patch with ref.
   */
  readonly object: T;
  readonly ref: abi.ObjectRef;
  /** The Plugin's spec.config, or {}. Parse it with a schema. */
  readonly config: unknown;
  /** How the earlier stages ended, in the status stage. */
  readonly previous?: abi.Previous;
  /** The API server's request, in the stages mutate, validate and convert. */
  readonly request?: abi.Request;
  /** The stored object, on UPDATE and DELETE. */
  readonly old?: T;

  readonly kube: Kube;
  readonly state: typeof state;
  readonly cache: typeof cache;
  readonly codec: typeof codec;
  readonly cel: typeof cel;

  /** The host adds the time and the generation. Setting Ready overrides the host's own. */
  readonly setCondition: (type: string, status: boolean | "Unknown", reason: string, message?: string) => void;
  readonly removeCondition: (type: string) => void;
  /** For a provider's preflight phase. Once that stage has passed, the host stores the label, in the request that adds the finalizer. */
  readonly setLabel: (key: string, value: string) => void;
  readonly setAnnotation: (key: string, value: string) => void;
  /** Keeps the host from setting observedGeneration, Ready and Stalled in this pass. */
  readonly omitHostStatus: () => void;
  /** Asks for another pass within the delay. If this phase ends the pass, that takes the place of its outcome's delay. */
  readonly requeueAfter: (millis: number) => void;
  /** Records a Normal Event on the object. */
  readonly event: (reason: string, message: string) => void;
  /** Records a Warning Event. In the stages mutate and validate, it is shown to whoever made the request. */
  readonly warning: (reason: string, message: string) => void;
}

function statusText(status: boolean | "Unknown"): string {
  if (status === "Unknown") {
    return status;
  }
  return status ? "True" : "False";
}

/** newContext returns one whose methods fill in the output. */
export function newContext(input: abi.RunInput, output: abi.RunOutput): Context<StoredObject> {
  const object = input.object as StoredObject;
  const { apiVersion, kind, metadata } = object;
  return {
    object,
    ref: { cluster: input.cluster, apiVersion, kind, namespace: metadata.namespace, name: metadata.name },
    config: input.config ?? {},
    previous: input.previous,
    request: input.request,
    old: (input.request?.oldObject ?? undefined) as StoredObject | undefined,
    kube: new Kube(),
    state,
    cache,
    codec,
    cel,
    setCondition(type, status, reason, message) {
      (output.conditions ??= []).push({ type, status: statusText(status), reason, message });
    },
    removeCondition(type) {
      output.conditions = output.conditions?.filter((condition) => condition.type !== type);
      (output.removeConditions ??= []).push(type);
    },
    setLabel(key, value) {
      (output.setLabels ??= {})[key] = value;
    },
    setAnnotation(key, value) {
      (output.setAnnotations ??= {})[key] = value;
    },
    omitHostStatus() {
      output.omitHostStatus = true;
    },
    requeueAfter(millis) {
      call("requeue", { afterMillis: Math.max(Math.ceil(millis), 0) });
    },
    event(reason, message) {
      call("event", { type: "Normal", reason, message });
    },
    warning(reason, message) {
      if (input.request) {
        (output.warnings ??= []).push(message);
      } else {
        call("event", { type: "Warning", reason, message });
      }
    },
  };
}
