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

/** run runs one phase, and is rejected only for a bug. */
export async function run(plugin: Plugin, input: abi.RunInput): Promise<abi.RunOutput> {
  const handler = handlerOf(plugin, input);
  const object = input.object as Fields;
  const hadStatus = "status" in object;
  const before = copy(input.stage === "mutate" ? object : (object.status ?? {}));
  object.status ??= {};

  const output: abi.RunOutput = {};
  try {
    await handler.run(newContext(input, output));
  } catch (thrown) {
    Object.assign(output, outputOf(thrown));
  }

  if (!hadStatus && isEmpty(object.status)) {
    delete object.status;
  }
  switch (input.stage) {
    case "mutate":
      return { ...output, patch: jsonPatch(before, copy(object)) };
    case "convert":
      return { ...output, object };
    case "validate":
      return output;
    default: {
      const status = mergePatch(before, copy(object.status ?? {}));
      return isEmpty(status) ? output : { ...output, status };
    }
  }
}
