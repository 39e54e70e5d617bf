import type { $ZodObject, $ZodType, output } from "zod/v4/core";
import type { Fields, StoredCondition, StoredObject } from "./object.ts";
import { structuralSchema } from "./schema.ts";

/** A column of kubectl get. */
export interface Column {
  name: string;
  type: "string" | "integer" | "number" | "boolean" | "date";
  jsonPath: string;
  priority?: number;
}

export interface KindOptions<Spec extends $ZodType, Status extends $ZodObject> {
  /** The group and the version, as in example.com/v1. */
  apiVersion: string;
  kind: string;
  /** In lower case, as kubectl takes it. */
  plural: string;
  scope?: "Namespaced" | "Cluster";
  shortNames?: string[];
  categories?: string[];
  spec: Spec;
  /** Each field is optional. The host adds conditions and observedGeneration. */
  status?: Status;
  /** They go between Ready and Age. */
  columns?: Column[];
}

/** Kind is one version of a kind, with the type of its objects. */
export interface Kind<T> {
  readonly apiVersion: string;
  readonly kind: string;
  /** Returns the CRD in which this version is stored, and others are served too. */
  readonly crd: (others: Kind<unknown>[]) => Fields;
  /** Its entry in a CRD's versions. */
  readonly version: Fields;
  /** Only the type is there. */
  readonly object?: T;
}

/** The type of a kind's objects, as in ObjectOf<typeof Greeter>. */
export type ObjectOf<K> = K extends Kind<infer T> ? T : never;

interface Declared<Spec, Status> extends StoredObject {
  spec: Spec;
  status: Partial<Status> & { observedGeneration?: number; conditions?: StoredCondition[] };
}

const text = { type: "string" };
const generation = { type: "integer", format: "int64" };

const hostStatus = {
  observedGeneration: generation,
  conditions: {
    type: "array",
    "x-kubernetes-list-type": "map",
    "x-kubernetes-list-map-keys": ["type"],
    items: {
      type: "object",
      required: ["status", "type"],
      properties: {
        type: text,
        status: text,
        reason: text,
        message: text,
        observedGeneration: generation,
        lastTransitionTime: { type: "string", format: "date-time" },
      },
    },
  },
};

const ready: Column = { name: "Ready", type: "string", jsonPath: '.status.conditions[?(@.type=="Ready")].status' };
const age: Column = { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" };

function schemaOf({ kind, spec, status }: KindOptions<$ZodType, $ZodObject>): Fields {
  const specSchema = structuralSchema(`${kind}.spec`, spec);
  const statusSchema = status ? structuralSchema(`${kind}.status`, status) : { type: "object" };
  return {
    type: "object",
    required: specSchema.required && ["spec"],
    properties: {
      apiVersion: text,
      kind: text,
      metadata: { type: "object" },
      spec: specSchema.required ? specSchema : { default: {}, ...specSchema }, // so that a phase always has one
      status: { ...statusSchema, required: undefined, properties: { ...hostStatus, ...(statusSchema.properties as Fields | undefined) } },
    },
  };
}

/** kind declares a kind once. The CRD and the type of its objects both come from that. */
export function kind<Spec extends $ZodType, Status extends $ZodObject>(
  options: KindOptions<Spec, Status>,
): Kind<Declared<output<Spec>, output<Status>>> {
  const { apiVersion, kind, plural, scope = "Namespaced", shortNames, categories, columns = [] } = options;
  const [group = "", name] = apiVersion.split("/");
  if (!name || !group.includes(".")) {
    throw new Error(`the apiVersion of kind ${kind} is "${apiVersion}", and needs a domain and a version, as in example.com/v1`);
  }
  const version = {
    name,
    served: true,
    storage: false,
    subresources: { status: {} },
    additionalPrinterColumns: [ready, ...columns, age],
    schema: { openAPIV3Schema: schemaOf(options) },
  };
  const crd = (others: Kind<unknown>[]): Fields => ({
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope,
      names: { kind, plural, shortNames, categories },
      versions: [{ ...version, storage: true }, ...others.map((other) => other.version)],
    },
  });
  return { apiVersion, kind, version, crd };
}
