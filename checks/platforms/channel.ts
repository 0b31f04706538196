/** Values through a named pipe, each after its length. Both ends block. */

import { readSync, writeFileSync } from "node:fs";
import { Deserializer, Serializer } from "node:v8";

export function send(pipe: number, value: unknown): void {
  // Unlike `serialize`, this gives each array back in a buffer of its own, aligned.
  const serializer = new Serializer();
  serializer.writeHeader();
  serializer.writeValue(value);
  const bytes = serializer.releaseBuffer();
  writeFileSync(pipe, Buffer.concat([Buffer.from(Uint32Array.of(bytes.length).buffer), bytes]));
}

function fill(pipe: number, bytes: Uint8Array): boolean {
  for (let done = 0, count = 0; done < bytes.length; done += count) {
    count = readSync(pipe, bytes.subarray(done));
    if (count === 0) return false;
  }
  return true;
}

/** Undefined once the other end has gone. */
export function receive(pipe: number): unknown {
  const length = new Uint32Array(1);
  if (!fill(pipe, new Uint8Array(length.buffer))) return undefined;
  const bytes = new Uint8Array(length[0]);
  if (!fill(pipe, bytes)) return undefined;
  const deserializer = new Deserializer(bytes);
  deserializer.readHeader();
  return deserializer.readValue();
}
