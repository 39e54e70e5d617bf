import { kind, type Context, type ObjectOf } from "stagehost";
import * as z from "zod";

export const language = "typescript";

const items = z.array(z.looseObject({ name: z.string(), size: z.int().optional() })).optional();
const names = { kind: "Probe", plural: "probes", status: z.object({ items: z.int(), seen: z.unknown() }) };

export const Probe = kind({ ...names, apiVersion: `${language}.test/v2`, spec: z.object({ do: z.string().optional(), items }) });
export const ProbeV1 = kind({ ...names, apiVersion: `${language}.test/v1`, spec: z.object({ action: z.string().optional(), items }) });

export type ProbeContext = Context<ObjectOf<typeof Probe>>;

export function configMap(name: string, v: string) {
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data: { v } };
}
