import type * as abi from "./abi.ts";
import type { Context } from "./context.ts";
import { stringify } from "./json.ts";
import type { Kind } from "./kind.ts";
import { groupOf, hasFields, type StoredObject } from "./object.ts";
import { Stop } from "./outcome.ts";

/** Phase returns to go on, and throws Wait, Stop or Skip for those outcomes. Another error is retried with backoff. */
export type Phase<T> = (context: Context<T>) => void | Promise<void>;

/** Phases run in the order of their keys. Those are the anchors of other people's extensions, so keep them stable. */
export type Phases<T> = Record<string, Phase<T> | (Omit<abi.Phase, "name"> & { run: Phase<T> })>;

/** Handler is a phase with what picks it. */
export interface Handler {
  stage: abi.Stage;
  name: string;
  run: Phase<StoredObject>;
  /** These are unset where any will do. */
  group?: string;
  kind?: string;
  provider?: string;
}

/** Part is a provider or an extension. */
export interface Part {
  readonly handlers: Handler[];
  readonly crd?: string;
  readonly provides?: abi.Provides;
  readonly extends?: abi.Extends;
}

export interface Plugin {
  readonly description: abi.Description;
  readonly handlers: Handler[];
}

export interface PluginOptions {
  /** A DNS label, and the name of the Plugin object. */
  name: string;
  version?: string;
  permissions?: abi.Permissions;
  /** YAML or JSON texts of CRDs to install, besides those of the kinds that are declared with kind(). */
  crds?: string[];
}

/** plugin returns what the main file must export as its default. */
export function plugin(options: PluginOptions, ...parts: Part[]): Plugin {
  return {
    handlers: parts.flatMap((part) => part.handlers),
    description: {
      ...options,
      abi: 1,
      crds: [...new Set([...(options.crds ?? []), ...parts.flatMap((part) => part.crd ?? [])])],
      provides: parts.flatMap((part) => part.provides ?? []),
      extends: parts.flatMap((part) => part.extends ?? []),
    },
  };
}

/** Sparse has each field, and any may be undefined. Server-side apply converts parts of objects. */
type Sparse<T> = T extends unknown[] ? T : T extends object ? { [Key in keyof Required<T>]: Sparse<T[Key]> | undefined } : T;

/** Converting is what a conversion is given. */
type Converting<T> = T extends { spec: infer Spec } ? Omit<T, "spec"> & { spec: Sparse<Spec> } : never;

/** Converted is the spec of an object in another version. Its status stays as it is, unless one is given too. */
type Converted<T> = T extends { spec: infer Spec; status: infer Status } ? { spec: Sparse<Spec>; status?: Status } : never;

/** Spoke is another version of a provider's kind. */
export interface Spoke<Hub> {
  readonly kind: Kind<unknown>;
  readonly toHub: (from: never) => Converted<Hub>;
  readonly fromHub: (from: Converting<Hub>) => object;
}

/** spoke adds a version. What one version has no place for belongs in an annotation, which the functions may set on their argument. */
export function spoke<Hub, T>(
  kind: Kind<T>,
  convert: { toHub: (from: Converting<T>) => Converted<Hub>; fromHub: (from: Converting<Hub>) => Converted<T> & object },
): Spoke<Hub> {
  return { kind, ...convert };
}

export interface ProviderOptions<T> extends Omit<abi.Provides, "apiVersion" | "kind" | "stages"> {
  mutate?: Phases<T>;
  validate?: Phases<T>;
  /** The kind's other versions. A phase takes their place for a CRD of your own, and edits its object into request.apiVersion. */
  convert?: Spoke<T>[] | Phase<StoredObject>;
  preflight?: Phases<T>;
  normal?: Phases<T>;
  status?: Phases<T>;
  delete?: Phases<T>;
}

/**
 * provider reconciles a kind. One from kind() is installed too. For another, give { apiVersion, kind }, or {} and a name to have
 * it bound at run time.
 */
export function provider<T = StoredObject>(served: Partial<Kind<T>>, options: ProviderOptions<NoInfer<T>>): Part {
  const { mutate, validate, convert, preflight, normal, status, delete: deletion, ...settings } = options;
  const { apiVersion, kind } = served;
  const spokes = Array.isArray(convert) ? convert : [];
  const converter = Array.isArray(convert) ? converterOf(apiVersion ?? "", spokes) : convert;
  const all = { mutate, validate, convert: converter && { convert: converter }, preflight, normal, status, delete: deletion };

  const handlers: Handler[] = [];
  const stages: Record<string, abi.Phase[]> = {};
  for (const [stage, phases] of Object.entries(all) as [abi.Stage, Phases<StoredObject> | undefined][]) {
    for (const [name, phase] of Object.entries(phases ?? {})) {
      const { run, ...declared } = typeof phase === "function" ? { run: phase } : phase;
      (stages[stage] ??= []).push({ name, ...declared });
      handlers.push({ stage, name, run, kind, group: apiVersion && groupOf(apiVersion), provider: settings.name ?? "" });
    }
  }
  const crd = served.crd?.(spokes.map((each) => each.kind));
  return { handlers, crd: crd && stringify(crd), provides: { ...settings, apiVersion, kind, stages } };
}

function converterOf<Hub>(hub: string, spokes: Spoke<Hub>[]): Phase<StoredObject & { status?: object }> {
  const spokeOf = (apiVersion: string): Spoke<Hub> => {
    const found = spokes.find((each) => each.kind.apiVersion === apiVersion);
    if (!found) {
      throw new Stop("UnknownVersion", `the plugin has no conversion for ${apiVersion}`);
    }
    return found;
  };
  return ({ object, request }) => {
    const become = (apiVersion: string, converted: unknown): void => {
      if (!hasFields(converted) || !("spec" in converted)) {
        throw new TypeError(`the conversion to ${apiVersion} must return { spec }, and cannot be async`);
      }
      const { conditions, observedGeneration } = (object.status ?? {}) as Record<string, unknown>;
      const status = converted.status ? { conditions, observedGeneration, ...converted.status } : object.status;
      Object.assign(object, converted, { apiVersion, status });
    };
    const wanted = request?.apiVersion ?? hub;
    if (object.apiVersion !== wanted && object.apiVersion !== hub) {
      become(hub, spokeOf(object.apiVersion).toHub(object as never));
    }
    if (object.apiVersion !== wanted) {
      become(wanted, spokeOf(wanted).fromHub(object as never));
    }
  };
}

/** extension adds one phase to the type of another plugin. */
export function extension<T = StoredObject>(options: abi.Extends, run: Phase<T>): Part {
  const { stage, name, group, kind, provider } = options;
  return { extends: options, handlers: [{ stage, name, group, kind, provider, run: run as Phase<unknown> }] };
}
