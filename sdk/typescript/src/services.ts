// These are answered from the host's memory, so none is async.

import type * as abi from "./abi.ts";
import { call, fromBase64, toBase64, type Data } from "./host.ts";

/** State lives for one pass. A key is the plugin's own, or "plugin/key" for another's, which needs a grant. */
export const state = {
  /** Returns undefined if the key has no value. */
  get: (key: string): unknown => call("state_get", { key }) ?? undefined,
  /** Stores a value as JSON. Undefined removes the key. */
  set: (key: string, value: unknown): void => {
    call("state_set", { key, value: value ?? null });
  },
};

/** The cache outlives a pass, but may forget at any time. It is private to the plugin and the object's namespace. */
export const cache = {
  get: (key: string): unknown => call("cache_get", { key }) ?? undefined,
  /** With no ttlMillis, the value is kept until there is no room. Undefined removes the key. */
  set: (key: string, value: unknown, ttlMillis?: number): void => {
    const isExpired = ttlMillis !== undefined && ttlMillis <= 0;
    call("cache_set", { key, value: isExpired ? null : (value ?? null), ttlMillis: isExpired ? 0 : Math.ceil(ttlMillis ?? 0) });
  },
};

/** The host does these many times faster than a package would. */
export const codec = {
  /** Returns each document that is not empty, read as kubectl reads it. */
  decodeYAML: (data: Data): unknown[] => call("yaml_decode", { data: toBase64(data) }).documents ?? [],
  gzip: (data: Data): Uint8Array => fromBase64(call("gzip_encode", { data: toBase64(data) }).data),
  gunzip: (data: Uint8Array): Uint8Array => fromBase64(call("gzip_decode", { data: toBase64(data) }).data),
};

/** What is wrong with one expression is in its result, and is not thrown. */
export const cel = {
  check: (request: abi.CELRequest): abi.CELChecked => call("cel_check", request),
  evaluate: (request: abi.CELRequest): abi.CELValue[] => call("cel_eval", request).results ?? [],
};
