/** Binds the tables of `api.ts` to the system's Vulkan loader, through koffi. */

import type { LibraryHandle, TypeObject } from "koffi";
import { TensorkilnError } from "../../error.ts";
import { type Koffi, loadKoffi } from "../optional-node.ts";
import { COMMANDS, STRUCTURES } from "./api.ts";
import { type Commands, type Structure, tagged, type Vulkan } from "./binding.ts";

const LOADERS: Partial<Record<NodeJS.Platform, string>> = { linux: "libvulkan.so.1", win32: "vulkan-1.dll" };
/** The tables take every handle and `size_t` for 64 bits. */
const ARCHITECTURES: readonly string[] = ["x64", "arm64"];

const SCALARS: Readonly<Record<string, string>> = {
  u32: "uint32_t",
  u64: "uint64_t",
  f32: "float",
  char: "char",
  handle: "uint64_t",
  text: "const char *",
  result: "int32_t",
  void: "void",
  null: "void *",
};

let vulkan: Vulkan | undefined;

export function loadVulkan(): Vulkan {
  const name = LOADERS[process.platform];
  if (name === undefined || !ARCHITECTURES.includes(process.arch)) {
    throw new TensorkilnError(
      "device",
      `Vulkan needs 64-bit Linux or Windows, and this is ${process.platform} on ${process.arch}; use "webgpu"`,
    );
  }
  const koffi = loadKoffi("Vulkan");
  try {
    vulkan ??= bind(koffi, koffi.load(name));
  } catch (cause) {
    const reason = `the Vulkan loader, ${name}, is not installed or is older than 1.1`;
    throw new TensorkilnError("device", `${reason}. It comes with a GPU's driver, or as Debian's libvulkan1`, {
      cause,
    });
  }
  return vulkan;
}

/** koffi's type for one of the tables'. They are all anonymous, since every user of koffi shares its names. */
export function typesOf(koffi: Koffi): (name: string) => TypeObject {
  const known = new Map<string, TypeObject>();
  const typeOf = (name: string): TypeObject => {
    const type = known.get(name) ?? define(name);
    known.set(name, type);
    return type;
  };
  const define = (name: string): TypeObject => {
    if (name.endsWith("*")) return koffi.pointer(typeOf(name.slice(0, -1)));
    const [element, length] = name.split(/[[\]]/);
    if (length) return koffi.array(typeOf(element), Number(length), element === "char" ? "String" : "Array");
    if (name in SCALARS) return koffi.type(SCALARS[name]);
    const members = Object.entries(STRUCTURES[name as Structure]).flatMap(([member, type]) =>
      typeof type === "string" ? [[member, type]] : Object.entries({ sType: "u32", pNext: "void*" }),
    );
    return koffi.struct(Object.fromEntries(members.map(([member, type]) => [member, typeOf(type)])));
  };
  return typeOf;
}

function bind(koffi: Koffi, library: LibraryHandle): Vulkan {
  const typeOf = typesOf(koffi);
  const commands = Object.entries(COMMANDS).map(([name, [result, ...parameters]]) => [
    name,
    library.func(name, typeOf(result), parameters.map(typeOf)),
  ]);
  return {
    ...(Object.fromEntries(commands) as Commands),
    sizeOf: (name) => typeOf(name).size,
    blank(name, next): Uint8Array {
      const bytes = new Uint8Array(typeOf(name).size);
      if ("sType" in STRUCTURES[name]) koffi.encode(bytes, typeOf(name), { ...tagged(name, {}), pNext: next ?? null });
      return bytes;
    },
    decode: (name, bytes) => withNumbers(koffi.decode(bytes, typeOf(name))),
    link: (name, members) => koffi.as(tagged(name, members), typeOf(`${name}*`)),
    view: (address, length) => new Uint8Array(koffi.view(address, length)),
  };
}

/** koffi gives a bigint for a size above 2⁵³, which drivers report to mean "no limit". */
function withNumbers<Decoded extends Record<string, unknown>>(decoded: Decoded): Decoded {
  for (const [key, value] of Object.entries(decoded)) {
    if (typeof value === "bigint") Object.assign(decoded, { [key]: Number(value) });
    else if (typeof value === "object" && value !== null) withNumbers(value as Decoded);
  }
  return decoded;
}
