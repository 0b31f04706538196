/**
 * Damage for files. Changed bytes test a reader's first line of defence. Most of the damage is done to a file's
 * structure instead, and its lengths and checksums are then mended, so that it reaches the compiler.
 */

import { crc32 } from "node:zlib";
import { PbfReader } from "pbf";
import { concatenate, paddingFor, viewOf } from "../../../src/formats/bytes.ts";
import { pack, unpack } from "../../../src/formats/saved/packing.ts";
import { encode } from "../../onnx/write.ts";
import type { Random } from "../../random.ts";

const EDGES = [
  0,
  1,
  -1,
  2,
  -2,
  3,
  7,
  64,
  65,
  255,
  1e4,
  2 ** 16,
  1e7,
  2 ** 31 - 1,
  2 ** 31,
  -(2 ** 31),
  2 ** 32,
  2 ** 53,
];

function mutateBytes(original: Uint8Array, random: Random): Uint8Array {
  const bytes = [...original];
  const [at, other] = [0, 1].map(() => random.integer(0, Math.max(0, bytes.length - 1)));
  const length = random.pick([1, 1, 2, 4, 8, 40]);
  const word = new Uint8Array(BigInt64Array.of(BigInt(random.pick(EDGES))).buffer);
  random.pick([
    () => bytes.splice(at, 1, bytes[at] ^ (1 << random.integer(0, 7))),
    () => bytes.splice(at, 1, random.pick([0, 1, 0x7f, 0x80, 0xff])),
    ...[4, 8].map((width) => () => bytes.splice(at - (at % width), width, ...word.subarray(0, width))),
    () => bytes.splice(at, length),
    () => bytes.splice(at, 0, ...bytes.slice(other, other + length)),
    () => bytes.splice(at),
  ])();
  return Uint8Array.from(bytes);
}

const isBranch = (item: unknown): item is object =>
  typeof item === "object" && item !== null && !ArrayBuffer.isView(item);

/** Every place in a tree of arrays and objects, as its owner and its key. */
const placesIn = (tree: object): [object, string][] =>
  Object.entries(tree).flatMap(([key, item]) => [[tree, key], ...(isBranch(item) ? placesIn(item) : [])]);

function mutateTree<Tree extends object>(tree: Tree, random: Random): Tree {
  for (let count = random.pick([1, 1, 1, 2, 3]); count > 0; count--) {
    const places = placesIn(tree);
    const numbers = places.filter(([owner, key]) => /number|bigint/.test(typeof owner[key]));
    if (places.length === 0) break;
    const [owner, key] = random.pick(numbers.length > 0 && random.chance(0.5) ? numbers : places);
    const item = owner[key];
    const alike = places.filter(([other, name]) => other[name]?.constructor === item?.constructor);
    const [donor, name] = random.pick(random.chance(0.9) ? alike : places);
    const number = random.chance(0.3) ? Number(item) + random.pick([-1, 1]) : random.pick(EDGES);
    if (random.chance(0.15)) {
      if (Array.isArray(owner))
        owner.splice(Number(key), 1, ...(random.chance(0.5) ? [] : [item, structuredClone(item)]));
      else delete owner[key];
    } else if (typeof item === "number") owner[key] = random.chance(0.1) ? number / 3 : number;
    else if (typeof item === "bigint") owner[key] = random.chance(0.05) ? 2n ** 63n - 1n : BigInt(number);
    else if (item instanceof Uint8Array && random.chance(0.7)) owner[key] = mutateBytes(item, random);
    else owner[key] = structuredClone(donor[name]);
  }
  return tree;
}

/** A message is a list of fields, each `{ [number]: value }`. Bytes that read as a message are taken to be one. */
function readFields(bytes: Uint8Array): object[] | undefined {
  const [reader, fields] = [new PbfReader(bytes), []];
  try {
    while (reader.pos < bytes.length) {
      const tag = reader.readVarint();
      const [number, type] = [tag >> 3, tag & 7];
      if (number < 1 || number > 30 || ![0, 2, 5].includes(type)) return undefined;
      if (type === 2) {
        const content = Uint8Array.from(reader.readBytes());
        const isText = content.every((byte) => byte >= 32 && byte < 127);
        fields.push({ [number]: isText ? new TextDecoder().decode(content) : (readFields(content) ?? content) });
      } else fields.push({ [number]: type === 0 ? BigInt(reader.readVarint(true)) : reader.readFloat() });
    }
  } catch {
    return undefined;
  }
  return reader.pos === bytes.length ? fields : undefined;
}

const writeFields = (fields: object[]): Uint8Array =>
  encode(
    ...fields
      .flatMap((field) => (isBranch(field) ? Object.entries(field) : []))
      .map(([number, value]) => [Number(number), isBranch(value) ? writeFields([value].flat()) : value] as const),
  );

function sealed(header: Uint8Array, graph: Uint8Array, weights: Uint8Array): Uint8Array {
  const padding = new Uint8Array(paddingFor(header.length + graph.length, 64));
  const file = concatenate([header, graph, padding, weights]);
  const [view, graphLength] = [viewOf(file), graph.length + padding.length];
  view.setUint32(12, graphLength, true);
  view.setBigUint64(16, BigInt(file.length), true);
  view.setUint32(24, crc32(file.subarray(32, 32 + graphLength)), true);
  view.setUint32(28, crc32(weights), true);
  return file;
}

const RESTRUCTURE = {
  onnx: (file: Uint8Array, random: Random) => writeFields(mutateTree(readFields(file), random)),

  tkp(file: Uint8Array, random: Random) {
    const end = 32 + viewOf(file).getUint32(12, true);
    const [header, graph, weights] = [file.subarray(0, 32), file.subarray(32, end), file.subarray(end)];
    if (random.chance(0.1)) return sealed(header, graph, mutateBytes(weights, random));
    return sealed(
      header,
      random.chance(0.2) ? mutateBytes(graph, random) : pack(mutateTree(unpack(graph) as never, random)),
      weights,
    );
  },

  safetensors(file: Uint8Array, random: Random) {
    const end = 8 + viewOf(file).getUint32(0, true);
    const header = JSON.parse(new TextDecoder().decode(file.subarray(8, end)));
    const text = new TextEncoder().encode(JSON.stringify(mutateTree(header, random)));
    return concatenate([new Uint8Array(BigInt64Array.of(BigInt(text.length)).buffer), text, file.subarray(end)]);
  },

  npy(file: Uint8Array, random: Random) {
    const end = 10 + viewOf(file).getUint16(8, true);
    const others = [...EDGES, "True", "", "1, 1", ">", "f", "u", "1e99", "9".repeat(400)];
    const words = new TextDecoder().decode(file.subarray(10, end));
    const text = new TextEncoder().encode(
      words.replace(/\d+|False|<f|</g, (word) => (random.chance(0.3) ? String(random.pick(others)) : word)),
    );
    return concatenate([file.subarray(0, 8), Uint8Array.of(text.length, text.length >> 8), text, file.subarray(end)]);
  },
};

export type Format = keyof typeof RESTRUCTURE;
export const FORMATS = Object.keys(RESTRUCTURE) as Format[];

export const mutate = (format: Format, file: Uint8Array, random: Random): Uint8Array =>
  random.chance(0.3) ? mutateBytes(file, random) : RESTRUCTURE[format](file, random);
