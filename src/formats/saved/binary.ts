/** A saved program as a .tkp file: a header, the packed graph, then the tensors, raw and aligned. */

import { crc32 } from "#host/formats/saved/digest";
import { TensorkilnError } from "../../error.ts";
import { byteLengthOf } from "../../graph/data.ts";
import type { SourceGraph } from "../../graph/source.ts";
import { inSlices } from "../../runtime/pacing/pacer.ts";
import type { Stages } from "../../stages.ts";
import { type ByteSource, fromForeignBytes, paddingFor, startsWith, totalLength, viewOf } from "../bytes.ts";
import {
  asList,
  asRecord,
  asTensorType,
  damaged,
  graphFromTree,
  graphToTree,
  requireKnownVersion,
  VERSION,
} from "./document.ts";
import { pack, unpack } from "./packing.ts";
import { SIGNATURE } from "./signature.ts";

/** The offsets of the header's fields, which are little-endian. */
const FIELD = { version: 8, graphLength: 12, fileLength: 16, graphChecksum: 24, tensorsChecksum: 28 } as const;
const HEADER_BYTES = 32;
/** A cache line, and the widest vector. */
const ALIGNMENT = 64;

/** The pieces of the file in order. Tensors are not copied, and the whole may be larger than an array. */
export function encodeProgram(source: SourceGraph): Uint8Array[] {
  const { tree, tensors } = graphToTree(source);
  const packed = pack({ graph: tree, tensors: tensors.map(({ dtype, shape }) => ({ dtype, shape })) });
  const graph = [packed, new Uint8Array(paddingFor(HEADER_BYTES + packed.length, ALIGNMENT))];
  const weights = tensors.flatMap(({ bytes }) => [bytes, new Uint8Array(paddingFor(bytes.length, ALIGNMENT))]);

  const header = new Uint8Array(HEADER_BYTES);
  const view = viewOf(header);
  header.set(SIGNATURE);
  view.setUint32(FIELD.version, VERSION, true);
  view.setUint32(FIELD.graphLength, totalLength(graph), true);
  view.setBigUint64(FIELD.fileLength, BigInt(HEADER_BYTES + totalLength(graph) + totalLength(weights)), true);
  view.setUint32(FIELD.graphChecksum, crc32(graph), true);
  view.setUint32(FIELD.tensorsChecksum, crc32(weights), true);
  return [header, ...graph, ...weights];
}

export async function decodeProgram(file: ByteSource): Promise<SourceGraph> {
  const header = await readHeader(file);
  let offset = HEADER_BYTES;
  const readNext = (length: number): Promise<Uint8Array> => {
    if (length > file.size - offset) throw damaged("it describes more than it holds");
    offset += length;
    return file.read(offset - length, length);
  };

  const packed = await readNext(header.getUint32(FIELD.graphLength, true));
  if (crc32([packed]) !== header.getUint32(FIELD.graphChecksum, true)) throw damaged("its graph fails its checksum");
  const { graph, tensors } = asRecord(unpack(packed), "a program");

  const types = asList(tensors, "tensors").map(asTensorType);
  const lengths = types.map(({ dtype, shape }) => byteLengthOf(dtype, shape));
  const padded: Uint8Array[] = [];
  for (const length of lengths) padded.push(await readNext(length + paddingFor(length, ALIGNMENT)));
  if (offset !== file.size) throw damaged("it holds more than it describes");
  if ((await inSlices(checksumOf(padded))) !== header.getUint32(FIELD.tensorsChecksum, true))
    throw damaged("its weights fail their checksum");
  const data = types.map(({ dtype, shape }, i) => fromForeignBytes(dtype, shape, padded[i].subarray(0, lengths[i])));
  return graphFromTree(graph, data);
}

/** A few milliseconds' worth. */
const CHECKED_BYTES_BETWEEN_PAUSES = 2 ** 21;

function* checksumOf(chunks: readonly Uint8Array[]): Stages<number> {
  let checksum = 0;
  for (const chunk of chunks) {
    for (let start = 0; start < chunk.length; start += CHECKED_BYTES_BETWEEN_PAUSES) {
      checksum = crc32([chunk.subarray(start, start + CHECKED_BYTES_BETWEEN_PAUSES)], checksum);
      yield;
    }
  }
  return checksum;
}

async function readHeader(file: ByteSource): Promise<DataView> {
  const cutOff = (whole: string): TensorkilnError =>
    new TensorkilnError("model", `the saved program is cut off: it has ${file.size} bytes of ${whole}`);
  if (file.size < HEADER_BYTES) throw cutOff("its header");
  const bytes = await file.read(0, HEADER_BYTES);
  if (!startsWith(bytes, SIGNATURE)) throw damaged("its signature is changed, as when a file is copied as text");
  const header = viewOf(bytes);
  requireKnownVersion(header.getUint32(FIELD.version, true));
  const length = Number(header.getBigUint64(FIELD.fileLength, true));
  if (file.size < length) throw cutOff(String(length));
  if (file.size > length) throw damaged(`it has ${file.size} bytes, and should have ${length}`);
  return header;
}
