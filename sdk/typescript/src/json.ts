// A number has 53 bits, and Kubernetes' integers have 64. One that does not fit is a bigint, so that it loses no digit.

declare global {
  interface JSON {
    rawJSON(text: string): object;
  }
}

const longNumber = /[:,[]-?\d{16}|^-?\d{16}/;

function reviveBigInt(_key: string, value: unknown, context?: { source?: string }): unknown {
  const source = context?.source ?? "";
  return typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
}

function replace(key: string, value: unknown): unknown {
  const hasNoJSON = value instanceof Map || value instanceof Set || (typeof value === "number" && !Number.isFinite(value));
  if (hasNoJSON) {
    throw new Error(`"${key}" is ${typeof value === "number" ? String(value) : "a Map or a Set"}, which JSON cannot hold`);
  }
  return typeof value === "bigint" ? JSON.rawJSON(value.toString()) : value;
}

/** parse takes compact JSON. A reviver is slow, so it uses one only where there may be a need. */
export function parse(text: string): unknown {
  return longNumber.test(text) ? JSON.parse(text, reviveBigInt) : JSON.parse(text);
}

/** stringify refuses what JSON.stringify would silently make null or {}. A replacer is slow too. */
export function stringify(value: unknown): string {
  try {
    const text = JSON.stringify(value);
    if (!text.includes("null") && !text.includes("{}")) {
      return text;
    }
  } catch {
    // It may hold a bigint.
  }
  return JSON.stringify(value, replace);
}

/** copy returns a value as the host would see it. */
export function copy(value: unknown): unknown {
  return parse(stringify(value ?? null));
}
