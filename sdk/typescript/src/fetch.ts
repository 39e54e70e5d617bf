import { fromBase64, send, toBase64 } from "./host.ts";

/** fetch is the standard one for granted origins. It is rejected with a HostError where the standard has a TypeError. */
export async function fetch(input: string | URL | Request, init?: RequestInit): Promise<Response> {
  const request = new Request(input, init);
  const result = await send("http_fetch", {
    method: request.method,
    url: request.url,
    headers: Object.fromEntries([...request.headers].map(([name, value]) => [name, [value]])),
    body: toBase64(new Uint8Array(await request.arrayBuffer())),
    noRedirects: request.redirect !== "follow",
  });
  const headers = Object.entries(result.headers ?? {}).flatMap(([name, values]) => values.map((value): [string, string] => [name, value]));
  return new Response(result.body ? fromBase64(result.body) : null, { status: result.status, headers });
}
