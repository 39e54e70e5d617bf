import type * as abi from "./abi.ts";
import { newContext } from "./context.ts";
import { copy } from "./json.ts";
import { groupOf, hasFields, type Fields, type StoredObject } from "./object.ts";
import { outputOf } from "./outcome.ts";
import { jsonPatch, mergePatch } from "./patch.ts";
import type { Handler, Plugin } from "./plugin.ts";

function handlerOf(plugin: Plugin, { stage, phase, provider, object }: abi.RunInput): Handler {
  const { apiVersion, kind } = object as StoredObject;
  const group = groupOf(apiVersion);
  const found = plugin.handlers.find(
    (h) =>
      h.stage === stage &&
      h.name === phase &&
      (h.kind ?? kind) === kind &&
      (h.group ?? group) === group &&
      (h.provider ?? provider) === provider,
  );
  if (!found) {
    throw new ReferenceError(`plugin ${plugin.description.name} has no ${stage} phase "${phase}" for kind ${kind} of group "${group}"`);
  }
  return found;
}

function isEmpty(value: unknown): boolean {
  return hasFields(value) && Object.values(value).every((field) => field === undefined);
}

/** Running is a phase that has been started. */
export interface Running {
  /** It is rejected only for a bug. */
  ended: Promise<void>;
  /** Returns the output, with what has been done to the object until now. */
  output: () => abi.RunOutput;
}

export function start(plugin: Plugin, input: abi.RunInput): Running {
  const handler = handlerOf(plugin, input);
  const object = input.object as Fields;
  const before = copy(input.stage === "mutate" ? object : (object.status ?? {}));
  // The types promise these, though a new object has no status, and the API server may ask about one with no spec.
  const filledIn = (input.request ? ["spec", "status"] : ["status"]).filter((key) => !hasFields(object[key]));
  for (const key of filledIn) {
    object[key] = {};
  }

  const output: abi.RunOutput = {};
  const run = async (): Promise<void> => {
    try {
      // The types forbid it, but a returned outcome must not count as success, which would prune.
      const run: (...context: Parameters<Handler["run"]>) => unknown = handler.run;
      const returned = await run(newContext(input, output));
      if (returned instanceof Error) {
        throw returned;
      }
    } catch (thrown) {
      Object.assign(output, outputOf(thrown));
    }
  };
  const finish = (): abi.RunOutput => {
    for (const key of filledIn.filter((key) => isEmpty(object[key]))) {
      object[key] = undefined;
    }
    return { ...output, ...changesOf(input.stage, before, object) };
  };
  return { ended: run(), output: finish };
}

function changesOf(stage: abi.Stage, before: unknown, object: Fields): abi.RunOutput {
  switch (stage) {
    case "mutate":
      return { patch: jsonPatch(before, copy(object)) };
    case "convert":
      return { object };
    case "validate":
      return {};
    default: {
      const status = mergePatch(before, copy(object.status ?? {}));
      return isEmpty(status) ? {} : { status };
    }
  }
}
