// These give an older Node.js what the engine has.
import "core-js/actual/json/parse.js";
import "core-js/actual/json/raw-json.js";
import "core-js/actual/json/stringify.js";
import "core-js/actual/typed-array/from-base64.js";
import "core-js/actual/typed-array/to-base64.js";

import type * as abi from "./abi.ts";
import { fetch } from "./fetch.ts";
import { connect, HostError } from "./host.ts";
import { copy, parse, stringify } from "./json.ts";
import type { Fields, KubeObject } from "./object.ts";
import type { Plugin } from "./plugin.ts";
import { start } from "./run.ts";

/** Answers stand in for the host's imports. One that throws a HostError fails its call. */
export type Answers = { [Name in keyof abi.Imports]?: (request: abi.Imports[Name]["request"]) => abi.Imports[Name]["result"] };

export interface TestOptions extends Partial<Pick<abi.RunInput, "provider" | "config" | "previous" | "request">> {
  /** What kube.get and kube.list find. */
  objects?: (KubeObject & Fields)[];
  /** What earlier phases have left in the state. */
  state?: Fields;
  /** Answers for the other imports, or in place of the usual ones. */
  answers?: Answers;
}

/** Result is the phase's output and its effects. Its object is as the phase left it. */
export interface Result<T> extends abi.RunOutput {
  outcome: abi.Outcome;
  object: T;
  applied: (KubeObject & Fields)[];
  events: abi.EventRequest[];
  state: Fields;
  requeueAfterMillis?: number;
}

function usualAnswers(result: Result<KubeObject>, objects: KubeObject[]): Answers {
  const cache = new Map<string, unknown>();
  const find = (request: abi.ListRequest): KubeObject[] =>
    [...result.applied, ...objects].filter(({ apiVersion, kind, metadata: { namespace } }) => {
      const isThere = request.allNamespaces === true || !namespace || namespace === (request.namespace ?? result.object.metadata.namespace);
      return apiVersion === request.apiVersion && kind === request.kind && isThere;
    });
  return {
    kube_get(ref) {
      const found = find(ref).find((object) => object.metadata.name === ref.name);
      if (!found) {
        throw new HostError({ reason: "NotFound", message: `${ref.kind} ${ref.name ?? ""} does not exist` });
      }
      return found;
    },
    kube_list(request) {
      if (request.labelSelector ?? request.fieldSelector) {
        throw new ReferenceError("the phase lists by a selector; give the test answers.kube_list");
      }
      return { items: find(request) };
    },
    kube_apply(request) {
      const applied = (request.objectsFrom ? result.state[request.objectsFrom] : request.objects) as Result<unknown>["applied"];
      if (!Array.isArray(applied)) {
        throw new HostError({ reason: "BadRequest", message: "the objects to apply are no list" });
      }
      result.applied.push(...applied);
      return { objects: applied };
    },
    state_get: ({ key }) => result.state[key],
    state_set: ({ key, value }) => (result.state[key] = value),
    cache_get: ({ key }) => cache.get(key),
    cache_set: ({ key, value }) => void cache.set(key, value),
    event: (event) => result.events.push(event),
    requeue: ({ afterMillis }) => (result.requeueAfterMillis = afterMillis),
    metric: () => undefined,
  };
}

/**
 * runPhase runs one phase in the test's own process, with no grants, schemas or defaults. It is rejected where the plugin would
 * crash. Await each before the next.
 */
export async function runPhase<T extends KubeObject>(
  plugin: Plugin,
  stage: abi.Stage,
  phase: string,
  object: T,
  options: TestOptions = {},
): Promise<Result<T>> {
  const { objects = [], state, answers: ownAnswers, ...input } = options;
  const result: Result<T> = { outcome: "continue", object: copy(object) as T, applied: [], events: [], state: { ...state } };
  const answers = { ...usualAnswers(result, objects), ...ownAnswers };
  connect((name, request) => {
    const answer = answers[name] as ((request: unknown) => unknown) | undefined;
    if (!answer) {
      throw new ReferenceError(`the phase calls ${name}; give the test answers.${name}`);
    }
    return stringify({ result: answer(parse(request)) });
  });

  const request: abi.Request | undefined = stage === "mutate" || stage === "validate" ? { operation: "CREATE", dryRun: false } : undefined;
  const realFetch = globalThis.fetch;
  globalThis.fetch = fetch;
  try {
    const running = start(plugin, { provider: "", cluster: "", request, ...input, stage, phase, object: result.object });
    await running.ended;
    return Object.assign(result, running.output());
  } finally {
    globalThis.fetch = realFetch;
  }
}
