import { sha1 } from "@noble/hashes/legacy.js";
import { sha256, sha384, sha512 } from "@noble/hashes/sha2.js";
import { native } from "./native.ts";
import { bytesOf } from "./text.ts";

const hashes = new Map([
  ["SHA-1", sha1],
  ["SHA-256", sha256],
  ["SHA-384", sha384],
  ["SHA-512", sha512],
] as [string, (data: Uint8Array) => Uint8Array][]);

function getRandomValues<T extends ArrayBufferView>(array: T): T {
  bytesOf(array).set(native.randomBytes(array.byteLength));
  return array;
}

function randomUUID(): string {
  const hex = native.randomBytes(16).toHex();
  const variant = "89ab".charAt(parseInt(hex.charAt(16), 16) % 4);
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-4${hex.slice(13, 16)}-${variant}${hex.slice(17, 20)}-${hex.slice(20)}`;
}

function digest(algorithm: AlgorithmIdentifier, data: BufferSource): Promise<ArrayBufferLike> {
  const name = typeof algorithm === "string" ? algorithm : algorithm.name;
  const hash = hashes.get(name.toUpperCase());
  return hash ? Promise.resolve(hash(bytesOf(data)).buffer) : Promise.reject(new RangeError(`there is no digest ${name}`));
}

export const crypto = { getRandomValues, randomUUID, subtle: { digest } };

let pool = new Uint32Array();
let used = 0;

/** random takes the place of Math.random, whose seed is from start-up and so the same in every pass. */
export function random(): number {
  if (used === pool.length) {
    pool = getRandomValues(new Uint32Array(64));
    used = 0;
  }
  const [high = 0, low = 0] = pool.subarray(used, (used += 2));
  return ((high >>> 11) * 2 ** 32 + low) / 2 ** 53;
}

/** forgetRandom keeps what start-up has drawn out of the snapshot. */
export function forgetRandom(): void {
  used = pool.length;
}
