// Request and Response hold their whole body, since the host does not stream.

import { Headers } from "headers-polyfill";
import { bytesOf, TextDecoder, TextEncoder } from "./text.ts";

function encodeBody(body: BodyInit | null | undefined): { bytes: Uint8Array; type?: string } {
  if (body === undefined || body === null) {
    return { bytes: new Uint8Array() };
  }
  if (typeof body === "string") {
    return { bytes: new TextEncoder().encode(body), type: "text/plain;charset=UTF-8" };
  }
  if (body instanceof URLSearchParams) {
    return { bytes: new TextEncoder().encode(body.toString()), type: "application/x-www-form-urlencoded;charset=UTF-8" };
  }
  if (body instanceof ArrayBuffer || ArrayBuffer.isView(body)) {
    return { bytes: bytesOf(body).slice() };
  }
  throw new TypeError("a body must be a string, bytes or URLSearchParams");
}

class Message {
  readonly headers: Headers;
  protected readonly content: Uint8Array;

  constructor(body: BodyInit | null | undefined, headers?: HeadersInit) {
    const { bytes, type } = encodeBody(body);
    this.content = bytes;
    this.headers = new Headers(headers);
    if (type && !this.headers.has("content-type")) {
      this.headers.set("content-type", type);
    }
  }

  bytes(): Promise<Uint8Array> {
    return Promise.resolve(this.content.slice());
  }

  async arrayBuffer(): Promise<ArrayBufferLike> {
    return (await this.bytes()).buffer;
  }

  text(): Promise<string> {
    return Promise.resolve(new TextDecoder().decode(this.content));
  }

  async json(): Promise<unknown> {
    return JSON.parse(await this.text()) as unknown;
  }
}

export class Request extends Message {
  readonly url: string;
  readonly method: string;
  readonly redirect: RequestRedirect;

  constructor(input: string | URL | Request, init: RequestInit = {}) {
    const base = input instanceof Request ? input : undefined;
    super(init.body ?? (base?.content as BodyInit | undefined), init.headers ?? base?.headers);
    this.url = input instanceof Request ? input.url : input.toString();
    this.method = (init.method ?? base?.method ?? "GET").toUpperCase();
    this.redirect = init.redirect ?? base?.redirect ?? "follow";
  }
}

export class Response extends Message {
  readonly status: number;
  readonly statusText: string;

  constructor(body?: BodyInit | null, init: ResponseInit = {}) {
    super(body, init.headers);
    this.status = init.status ?? 200;
    this.statusText = init.statusText ?? "";
  }

  get ok(): boolean {
    return this.status >= 200 && this.status < 300;
  }
}
