import { stringify } from "./json.ts";
import { hasFields, type Fields } from "./object.ts";

function changedKeys(before: Fields, after: Fields): string[] {
  const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
  return [...keys].filter((key) => !isSame(fieldOf(before, key), fieldOf(after, key)));
}

/** fieldOf does not mistake a key such as "constructor" for a field. */
function fieldOf(object: Fields, key: string): unknown {
  return Object.hasOwn(object, key) ? object[key] : undefined;
}

function isSame(a: unknown, b: unknown): boolean {
  if (hasFields(a) && hasFields(b)) {
    return changedKeys(a, b).length === 0;
  }
  return Array.isArray(a) && Array.isArray(b) ? stringify(a) === stringify(b) : a === b;
}

/** mergePatch returns the RFC 7386 patch that leads from one JSON value to another. */
export function mergePatch(before: unknown, after: unknown): unknown {
  if (!hasFields(before) || !hasFields(after)) {
    return after ?? null;
  }
  return Object.fromEntries(changedKeys(before, after).map((key) => [key, mergePatch(fieldOf(before, key), fieldOf(after, key))]));
}

export interface Operation {
  op: "add" | "remove";
  path: string;
  value?: unknown;
}

/** jsonPatch returns the RFC 6902 list that leads from one JSON object to another. It replaces a list whole. */
export function jsonPatch(before: unknown, after: unknown, path = ""): Operation[] {
  if (after === undefined) {
    return [{ op: "remove", path }];
  }
  if (!hasFields(before) || !hasFields(after)) {
    return [{ op: "add", path, value: after }];
  }
  return changedKeys(before, after).flatMap((key) =>
    jsonPatch(fieldOf(before, key), fieldOf(after, key), `${path}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`),
  );
}
