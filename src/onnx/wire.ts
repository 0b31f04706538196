/** Protocol buffer messages, read by field number. Nothing is copied, and every length is checked against its parent. */

import { PbfReader } from "pbf";
import { TensorkilnError } from "../error.ts";

enum Wire {
  Varint = 0,
  Fixed64 = 1,
  Bytes = 2,
  Fixed32 = 5,
}

/** Where a field lies: its encoded value starts at `position`, and its payload, past any length, at `start`. */
interface Field {
  readonly number: number;
  readonly wire: Wire;
  readonly position: number;
  readonly start: number;
  readonly end: number;
}

/** The bytes are no message. `missing` counts those that a field announces beyond the end of the file. */
export class WireError extends TensorkilnError {
  readonly missing: number;

  constructor(position: number, missing: number) {
    super("model", `the file is damaged near byte ${position}`);
    this.missing = missing;
  }
}

export class Message {
  private readonly reader: PbfReader;
  private readonly fields: Field[] = [];

  static of(bytes: Uint8Array): Message {
    // A plain view, because a Buffer's subarrays are slower to make and its `slice` does not copy.
    return new Message(new PbfReader(new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length)), 0, bytes.length);
  }

  private constructor(reader: PbfReader, from: number, to: number) {
    this.reader = reader;
    for (let next = from; next < to; ) {
      const field = locate(reader, next);
      if (field.end > to) throw new WireError(next, to === reader.length && from === 0 ? field.end - to : 0);
      this.fields.push(field);
      next = field.end;
    }
  }

  has(number: number): boolean {
    return this.fields.some((field) => field.number === number);
  }

  count(number: number): number {
    return this.all(number, Wire.Bytes).length;
  }

  messages(number: number): Message[] {
    return this.all(number, Wire.Bytes).map(({ start, end }) => new Message(this.reader, start, end));
  }

  /** `messages`, where there may be so many that each should be opened only when its turn comes. */
  *eachMessage(number: number): Generator<Message> {
    for (const { start, end } of this.all(number, Wire.Bytes)) yield new Message(this.reader, start, end);
  }

  message(number: number): Message | undefined {
    return this.messages(number).at(-1);
  }

  strings(number: number): string[] {
    return this.all(number, Wire.Bytes).map(({ position }) => this.at(position).readString());
  }

  string(number: number): string {
    const field = this.all(number, Wire.Bytes).at(-1);
    return field === undefined ? "" : this.at(field.position).readString();
  }

  /** Signed 64-bit integers, packed or not. */
  integers(number: number): bigint[] {
    const integers: bigint[] = [];
    for (const { start, end } of this.all(number, Wire.Varint, Wire.Bytes)) {
      for (let position = start; position < end; position = this.reader.pos) {
        integers.push(readInt64(this.at(position)));
      }
    }
    return integers;
  }

  integer(number: number): bigint {
    return this.integers(number).at(-1) ?? 0n;
  }

  floats(number: number): number[] {
    const bytes = new Uint8Array(this.payload(number));
    return [...new Float32Array(bytes.buffer, 0, bytes.length >> 2)];
  }

  /** A bytes field, or the bytes of fixed-width numbers. A view, unless the field comes in several pieces. */
  payload(number: number): Uint8Array {
    const pieces = this.all(number, Wire.Bytes, Wire.Fixed32, Wire.Fixed64).map(({ start, end }) =>
      this.reader.buf.subarray(start, end),
    );
    if (pieces.length === 1) return pieces[0];
    const joined = new Uint8Array(pieces.reduce((length, piece) => length + piece.length, 0));
    let offset = 0;
    for (const piece of pieces) {
      joined.set(piece, offset);
      offset += piece.length;
    }
    return joined;
  }

  private all(number: number, ...wires: Wire[]): Field[] {
    const fields: Field[] = [];
    // An indexed loop, because this runs thousands of times before the engine has optimised anything.
    for (let i = 0; i < this.fields.length; i++) {
      const field = this.fields[i];
      if (field.number !== number) continue;
      if (!wires.includes(field.wire)) throw new WireError(field.position, 0);
      fields.push(field);
    }
    return fields;
  }

  private at(position: number): PbfReader {
    this.reader.pos = position;
    return this.reader;
  }
}

function locate(reader: PbfReader, from: number): Field {
  reader.pos = from;
  const tag = readVarint(reader);
  const number = Math.floor(tag / 8);
  const wire = tag % 8;
  const position = reader.pos;
  if (number < 1 || !(wire in Wire)) throw new WireError(from, 0);
  if (wire === Wire.Fixed32 || wire === Wire.Fixed64) {
    return { number, wire, position, start: position, end: position + (wire === Wire.Fixed32 ? 4 : 8) };
  }
  const value = readVarint(reader);
  if (wire === Wire.Varint) return { number, wire, position, start: position, end: reader.pos };
  return { number, wire, position, start: reader.pos, end: reader.pos + value };
}

function readVarint(reader: PbfReader): number {
  const position = reader.pos;
  try {
    return reader.readVarint();
  } catch {
    // The reader runs past the end of the file, or past the ten bytes that a varint may have.
    throw new WireError(position, reader.pos > reader.length ? 1 : 0);
  }
}

/** `pbf` reads varints into doubles, so those that a double cannot hold are read again bit by bit. */
function readInt64(reader: PbfReader): bigint {
  const start = reader.pos;
  const rounded = readVarint(reader);
  if (Number.isSafeInteger(rounded)) return BigInt(rounded);
  const groups = reader.buf.subarray(start, reader.pos);
  return BigInt.asIntN(
    64,
    groups.reduceRight((bits, group) => (bits << 7n) | BigInt(group & 0x7f), 0n),
  );
}
