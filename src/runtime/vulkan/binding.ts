/** Vulkan as TypeScript sees it: types that follow from the tables, and the idioms of calling it. */

import { TensorkilnError } from "../../error.ts";
import { type COMMANDS, type EXTENSION_COMMANDS, STRUCTURES, VK } from "./api.ts";

export type Handle = bigint;
export type Structure = keyof typeof STRUCTURES;

type Members<Name extends Structure> = (typeof STRUCTURES)[Name];

/** A structure to pass. Members that are left out are zero. */
export type Given<Name extends Structure> = { readonly [Key in keyof Members<Name>]?: Argument<Members<Name>[Key]> } & {
  readonly pNext?: unknown;
};

type Argument<Type> = Type extends Structure
  ? Given<Type>
  : Type extends `${infer Name extends Structure}*`
    ? Given<Name> | readonly Given<Name>[]
    : Type extends keyof Arguments
      ? Arguments[Type]
      : number;

interface Arguments {
  u64: number | bigint;
  handle: Handle;
  text: string;
  null: null;
  "void*": ArrayBufferView | null;
  "handle*": readonly Handle[];
  "text*": readonly string[];
  "f32*": readonly number[];
}

/** A structure that Vulkan has filled. Its 64-bit members are sizes, for which a number is exact enough. */
export type Filled<Name extends Structure> = { readonly [Key in keyof Members<Name>]: Member<Members<Name>[Key]> };

type Member<Type> = Type extends Structure
  ? Filled<Type>
  : Type extends `char[${number}]`
    ? string
    : Type extends `${infer Element}[${number}]`
      ? readonly Member<Element>[]
      : number;

type Signature<Types> = Types extends readonly [unknown, ...infer Parameters]
  ? (...parameters: { [At in keyof Parameters]: Argument<Parameters[At]> }) => number
  : never;

export type Commands = { -readonly [Name in keyof typeof COMMANDS]: Signature<(typeof COMMANDS)[Name]> };

/** A command that gives a `VkResult` gives it back, whatever it is: see `check`. */
export interface Vulkan extends Commands {
  sizeOf(name: Structure): number;
  /** Bytes for Vulkan to fill: zeros, with the structure's tag and a `pNext` that points to `next`. */
  blank(name: Structure, next?: Uint8Array): Uint8Array;
  decode<Name extends Structure>(name: Name, bytes: Uint8Array): Filled<Name>;
  /** A structure as the `pNext` of another. */
  link<Name extends Structure>(name: Name, members: Given<Name>): unknown;
  view(address: bigint, length: number): Uint8Array;
  extension<Name extends keyof typeof EXTENSION_COMMANDS>(
    instance: Handle,
    name: Name,
  ): Signature<(typeof EXTENSION_COMMANDS)[Name]>;
  /** For a call that is made after JavaScript has ended. The loader then stays in the process for good. */
  addressOf(command: keyof Commands): bigint;
}

/** Adds a structure's tag. */
export function tagged<Name extends Structure>(name: Name, members: Given<Name>): Given<Name> {
  return { ...members, sType: (STRUCTURES[name] as { sType: number }).sType };
}

const OUT_OF_MEMORY: readonly number[] = [
  VK.ERROR_OUT_OF_HOST_MEMORY,
  VK.ERROR_OUT_OF_DEVICE_MEMORY,
  VK.ERROR_MEMORY_MAP_FAILED,
  VK.ERROR_TOO_MANY_OBJECTS,
];

/** Throws for a result that is an error. `doing` completes "Vulkan could not …". */
export function check(result: number, doing: string): number {
  if (result >= VK.SUCCESS) return result;
  const name = Object.entries(VK).find(([, value]) => value === result)?.[0];
  const failure = `Vulkan could not ${doing} (${name ? `VK_${name}` : `error ${result}`})`;
  if (OUT_OF_MEMORY.includes(result)) throw new TensorkilnError("limit", `out of memory: ${failure}`);
  if (result !== VK.ERROR_DEVICE_LOST) throw new TensorkilnError("device", failure);
  throw new TensorkilnError(
    "device",
    `the GPU was lost, as happens when a kernel outlasts the system's time limit or the driver is reset: ${failure}`,
  );
}

/** The handle that a command writes through its last parameter. */
export function created(doing: string, command: (handle: BigUint64Array) => number): Handle {
  const handle = new BigUint64Array(1);
  check(command(handle), doing);
  return handle[0];
}

export function filled<Name extends Structure>(
  vk: Vulkan,
  name: Name,
  fill: (bytes: Uint8Array) => void,
): Filled<Name> {
  const bytes = vk.blank(name);
  fill(bytes);
  return vk.decode(name, bytes);
}

/** Asks for the count and then for the items, each of which has `size` bytes. */
export function enumerate(size: number, command: (count: Uint32Array, items: Uint8Array | null) => void): Uint8Array[] {
  const count = new Uint32Array(1);
  command(count, null);
  const items = new Uint8Array(count[0] * size);
  if (items.length > 0) command(count, items);
  return Array.from({ length: count[0] }, (_, at) => items.slice(at * size, (at + 1) * size));
}
