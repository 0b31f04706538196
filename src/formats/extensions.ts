/** The endings of file names. Other tools go by them, so a file is never written under another format's name. */

import { TensorkilnError } from "../error.ts";

const FORMATS: Readonly<Record<string, string>> = {
  ".tkp": "a tensorkiln program",
  ".json": "JSON text",
  ".onnx": "an ONNX model",
  ".ort": "an ONNX Runtime model",
  ".safetensors": "a safetensors file",
  ".npy": "a NumPy array",
  ".npz": "a NumPy archive",
};

/** Refuses a name that promises another format than that of the ending `written`. An unknown ending promises none. */
export function requireNameFor(operation: string, path: string | URL, written: string): void {
  const name = String(path).toLowerCase();
  const promised = Object.keys(FORMATS).find((extension) => name.endsWith(extension));
  if (promised === undefined || promised === written) return;
  const problem = `it writes ${FORMATS[written]}, and cannot write ${FORMATS[promised]}`;
  throw new TensorkilnError("argument", `${operation}: ${problem}. End the name in ${written}, not ${promised}`);
}
