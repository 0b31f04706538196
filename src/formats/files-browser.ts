/** A browser has no paths: every name is a URL, and nothing can be written. */

import { TensorkilnError } from "../error.ts";

/** A browser does not tell a page why a request failed. */
export const FETCH_ADVICE: string =
  ". If the server is up, it must allow this origin (CORS), and a content security policy must list it in connect-src";

/** A relative name means what it would to `fetch`, in a page or in a worker. */
export function locate(name: string | URL): URL {
  const base = globalThis.document?.baseURI ?? location.href;
  if (URL.canParse(name, base)) return new URL(name, base);
  throw new TensorkilnError("argument", `"${name}" is not a URL, nor relative to ${base}`);
}

export const sizeOnDisk = (): number => 0;

export async function withFile(): Promise<never> {
  throw new TensorkilnError("io", "a browser cannot read files; pass a URL, a Blob or bytes");
}

export async function writeAtomically(): Promise<never> {
  throw new TensorkilnError(
    "io",
    "a browser cannot write files; program.encode(), encodeSafetensors() and encodeNpy() give the bytes",
  );
}
