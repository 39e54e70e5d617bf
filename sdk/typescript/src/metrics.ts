import { call } from "./host.ts";

/** add adds to a counter of the plugin's. */
export function add(name: string, value: number, labels?: Record<string, string>): void {
  call("metric", { name, type: "counter", value, labels });
}

/** set sets a gauge of the reconciled object's, which goes when the object does. */
export function set(name: string, value: number, labels?: Record<string, string>): void {
  call("metric", { name, type: "gauge", value, labels });
}
