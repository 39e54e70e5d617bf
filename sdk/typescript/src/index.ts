export type * as abi from "./abi.ts";
export type { Context } from "./context.ts";
export { HostError } from "./host.ts";
export { kind, type Kind, type ObjectOf } from "./kind.ts";
export type { Kube } from "./kube.ts";
export type { KubeObject, Metadata, StoredCondition, StoredObject } from "./object.ts";
export { Invalid, Retry, Skip, Stop, Wait } from "./outcome.ts";
export { extension, plugin, provider, spoke, type Phase, type Plugin } from "./plugin.ts";
