/** NumPy's .npz files: a ZIP archive with a .npy file for each array. */

import { TensorkilnError } from "../error.ts";
import { decodeNpy } from "../formats/npy.ts";
import type { TensorData } from "../graph/data.ts";

const bufferOf = ({ buffer, byteOffset, length }: Uint8Array): Buffer => Buffer.from(buffer, byteOffset, length);

export async function decodeNpz(bytes: Uint8Array): Promise<Map<string, TensorData>> {
  const { default: Zip } = await import("adm-zip");
  let members: [string, Uint8Array][];
  try {
    members = new Zip(bufferOf(bytes)).getEntries().map((entry) => [entry.entryName, new Uint8Array(entry.getData())]);
  } catch (cause) {
    throw new TensorkilnError("io", `this is no whole .npz archive: ${(cause as Error).message}`, { cause });
  }
  // An archiver may have added files of its own.
  const arrays = members.filter(([name]) => name.endsWith(".npy") && !name.startsWith("__MACOSX/"));
  return new Map(arrays.map(([name, file]) => [name.slice(0, -".npy".length), decodeNpy(file)]));
}
