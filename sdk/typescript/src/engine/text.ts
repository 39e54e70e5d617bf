import { native } from "./native.ts";

/** bytesOf shares the memory of its argument. */
export function bytesOf(data: AllowSharedBufferSource): Uint8Array {
  return ArrayBuffer.isView(data) ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength) : new Uint8Array(data);
}

export class TextEncoder {
  readonly encoding = "utf-8";

  encode(text = ""): Uint8Array<ArrayBuffer> {
    return native.encode(text.toWellFormed());
  }
}

export class TextDecoder {
  readonly encoding = "utf-8";

  constructor(label = "utf-8") {
    if (!/^utf-?8$/i.test(label)) {
      throw new RangeError(`TextDecoder knows only UTF-8 here, and not ${label}`);
    }
  }

  decode(data: AllowSharedBufferSource = new Uint8Array(), options?: TextDecodeOptions): string {
    if (options?.stream) {
      throw new RangeError("TextDecoder cannot stream here; join the bytes first");
    }
    const text = native.decode(bytesOf(data).slice().buffer).toWellFormed();
    return text.startsWith("\uFEFF") ? text.slice(1) : text;
  }
}
