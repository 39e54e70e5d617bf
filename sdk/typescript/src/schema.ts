// A CRD takes only a part of JSON Schema. What has no place in it is refused, since the API server is what checks an object.

import { toJSONSchema, type $ZodType, type $ZodTypes } from "zod/v4/core";
import { hasFields, type Fields } from "./object.ts";

const advice = 'say it with .meta({ "x-kubernetes-validations": [{ rule }] }), or in a mutate or validate phase';

/** The API server checks these itself, and cannot read all of zod's patterns for them. */
const knownFormats = new Set(["date", "date-time", "email", "hostname", "ipv4", "ipv6", "uuid"]);

/** structuralSchema returns the schema of a field such as spec. */
export function structuralSchema(path: string, schema: $ZodType): Fields {
  const converted = toJSONSchema(schema, {
    target: "openapi-3.0",
    io: "input",
    cycles: "throw",
    override({ zodSchema, path: inner }) {
      const place = [path, ...inner.filter((step) => step !== "properties")].join(".");
      const problem = problemOf(zodSchema);
      if (problem) {
        throw new Error(`${place}: a CRD has no place for ${problem}; ${advice}`);
      }
    },
  });
  return structural(path, converted);
}

/** problemOf names what the JSON Schema of a type would silently leave out. */
function problemOf({ _zod: { def } }: $ZodTypes): string | undefined {
  const rules = [def, ...(def.checks ?? []).map((check) => check._zod.def)] as unknown as Fields[];
  const key = def.type === "record" ? def.keyType._zod.def : undefined;
  const problems = {
    "code such as refine, trim, catch or transform":
      ["pipe", "transform", "catch"].includes(def.type) || rules.some(({ check }) => check === "custom" || check === "overwrite"),
    "rules for the keys of a record": key !== undefined && (key.type !== "string" || "format" in key || Boolean(key.checks?.length)),
    "a tuple": def.type === "tuple",
    "the type of a catchall": def.type === "object" && !["unknown", "any", "never"].includes(def.catchall?._zod.def.type ?? "never"),
    "the flags of a regular expression": rules.some(({ format, pattern }) => format === "regex" && /[ims]/.test((pattern as RegExp).flags)),
    "the protocol or hostname of a URL": rules.some(({ protocol, hostname }) => protocol ?? hostname),
    "rules within a union": def.type === "union" && def.options.some((option) => option._zod.def.checks?.length),
  };
  return Object.entries(problems).find(([, isThere]) => isThere)?.[0];
}

function structural(path: string, schema: Fields): Fields {
  const { properties, items, additionalProperties, ...result } = schema;
  if (result.$ref ?? result.definitions) {
    throw new Error(`${path}: a CRD has no references; take the id out of the schema's meta`);
  }
  if (result.type === undefined) {
    return untyped(path, result);
  }
  if (knownFormats.has(String(result.format))) {
    delete result.pattern;
  }
  if (hasFields(items)) {
    result.items = structural(`${path}[]`, items);
  }
  if (hasFields(properties)) {
    const fields = Object.entries(properties).map(([name, field]) => [name, structural(`${path}.${name}`, field as Fields)]);
    result.properties = Object.fromEntries(fields);
  }
  if (hasFields(additionalProperties) && properties === undefined) {
    result.additionalProperties = structural(`${path}.*`, additionalProperties);
  } else if (hasFields(additionalProperties)) {
    result["x-kubernetes-preserve-unknown-fields"] = true;
  }
  return result;
}

function untyped(path: string, schema: Fields): Fields {
  const { anyOf, oneOf, allOf, ...rest } = schema;
  const choices = (anyOf ?? oneOf ?? allOf) as Fields[] | undefined;
  if (choices === undefined) {
    return { ...rest, "x-kubernetes-preserve-unknown-fields": true };
  }
  const types = choices.map((choice) => (choice.enum ? "enum" : choice.type));
  if (types.sort().join() === "integer,string") {
    return { ...rest, "x-kubernetes-int-or-string": true };
  }
  throw new Error(`${path}: the only union that a CRD has is of z.int() and z.string(); use z.enum, or one object with optional fields`);
}
