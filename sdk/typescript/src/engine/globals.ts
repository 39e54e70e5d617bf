// The engine has the language alone. These are the parts of the web platform that plugins and their packages have too.

import "core-js/modules/web.structured-clone.js";
import "core-js/modules/web.url.js";
import "core-js/modules/web.url.can-parse.js";
import "core-js/modules/web.url.parse.js";
import "core-js/modules/web.url.to-json.js";
import "core-js/modules/web.url-search-params.js";
import { Headers } from "headers-polyfill";
import { fetch } from "../fetch.ts";
import { console } from "./console.ts";
import { crypto, random } from "./crypto.ts";
import { Request, Response } from "./http.ts";
import { clearTimeout, setTimeout } from "./loop.ts";
import { TextDecoder, TextEncoder } from "./text.ts";

Object.assign(globalThis, {
  self: globalThis,
  console,
  crypto,
  fetch,
  Headers,
  Request,
  Response,
  TextDecoder,
  TextEncoder,
  setTimeout,
  clearTimeout,
});
Object.assign(Math, { random });

// A stack must reach the author's own code from deep in a package.
Object.assign(Error, { stackTraceLimit: 50 });
