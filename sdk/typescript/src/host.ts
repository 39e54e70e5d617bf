import type * as abi from "./abi.ts";
import { parse, stringify } from "./json.ts";

/** A call to the host that failed. Unless a phase catches it, the pass is retried. */
export class HostError extends Error {
  override name = "HostError";
  /** A Kubernetes status reason such as Conflict, or NoKindMatch, NoSuchCluster or OverBudget. */
  readonly reason: string;
  /** Each object that an apply could not write. */
  readonly failures: abi.ApplyFailure[];

  constructor(error: abi.Error) {
    super(error.message);
    this.reason = error.reason;
    this.failures = error.failures ?? [];
  }
}

/** Transport takes the JSON of a request to an import, and returns that of the response. */
export type Transport = (name: keyof abi.Imports, request: string) => string;

let transport: Transport = () => {
  throw new Error("there is no host here; run the phase with stagehost/testing");
};

export function connect(next: Transport): void {
  transport = next;
}

/** call is always given its name as a literal, since stagehost build links the imports that the bundle names. */
export function call<Name extends keyof abi.Imports>(name: Name, request: abi.Imports[Name]["request"]): abi.Imports[Name]["result"] {
  const response = parse(transport(name, stringify(request))) as abi.Response;
  if (response.error) {
    throw new HostError(response.error);
  }
  return response.result;
}

/** send is call for what goes over a network, so that the SDK can one day make several at once. */
export function send<Name extends keyof abi.Imports>(
  name: Name,
  request: abi.Imports[Name]["request"],
): Promise<abi.Imports[Name]["result"]> {
  return new Promise((resolve) => {
    resolve(call(name, request));
  });
}

/** Data is bytes, or text that stands for its UTF-8. */
export type Data = string | Uint8Array;

export function toBase64(data: Data): string {
  return (typeof data === "string" ? new TextEncoder().encode(data) : data).toBase64();
}

export function fromBase64(text: string | null): Uint8Array<ArrayBuffer> {
  return Uint8Array.fromBase64(text ?? "");
}
