/** A browser has no paths: every name is a URL, and nothing can be written. */

import { TensorkilnError } from "../error.ts";

/** A relative name means what it would to `fetch`, in a page or in a worker. */
export function locate(name: string | URL): URL {
  const base = globalThis.document?.baseURI ?? location.href;
  if (URL.canParse(name, base)) return new URL(name, base);
  throw new TensorkilnError("argument", `"${name}" is not a URL, nor relative to ${base}`);
}

export async function withFile(): Promise<never> {
  throw new TensorkilnError("io", "a browser cannot read files; pass a URL, a Blob or bytes");
}

export async function writeAtomically(): Promise<never> {
  throw new TensorkilnError(
    "io",
    "a browser cannot write files; program.encode(), encodeSafetensors() and encodeNpy() give the bytes",
  );
}
