/** Binds the tables of `api.ts` to the system's Vulkan loader, through koffi. */

import type { TypeObject } from "koffi";
import { TensorkilnError } from "../../error.ts";
import { type Koffi, loadKoffi } from "../optional-node.ts";
import { COMMANDS, EXTENSION_COMMANDS, STRUCTURES } from "./api.ts";
import { type Commands, type Structure, tagged, type Vulkan } from "./binding.ts";

/** The first that loads is used. MoltenVK also serves without a loader, and macOS searches neither Homebrew's folder nor the SDK's. */
const LOADERS: Partial<Record<NodeJS.Platform, readonly string[]>> = {
  linux: ["libvulkan.so.1"],
  win32: ["vulkan-1.dll"],
  darwin: ["libvulkan.1.dylib", "libMoltenVK.dylib"].flatMap((name) =>
    ["", "/opt/homebrew/lib/", "/usr/local/lib/"].map((folder) => folder + name),
  ),
};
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

const RTLD_LAZY = 1;

let vulkan: Vulkan | undefined;

export function loadVulkan(): Vulkan {
  const names = LOADERS[process.platform];
  if (names === undefined || !ARCHITECTURES.includes(process.arch)) {
    throw new TensorkilnError(
      "device",
      `Vulkan needs 64-bit Linux, macOS or Windows, and this is ${process.platform} on ${process.arch}; use "webgpu"`,
    );
  }
  const koffi = loadKoffi("Vulkan");
  let cause: unknown;
  for (const name of names) {
    try {
      vulkan ??= bind(koffi, name);
      return vulkan;
    } catch (error) {
      cause ??= error;
    }
  }
  const source = process.platform === "darwin" ? "with MoltenVK" : "with a GPU's driver, or as Debian's libvulkan1";
  throw new TensorkilnError(
    "device",
    `the Vulkan loader, ${names[0]}, is not installed or is older than 1.1. It comes ${source}`,
    { cause },
  );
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

function bind(koffi: Koffi, path: string): Vulkan {
  const [library, typeOf] = [koffi.load(path), typesOf(koffi)];
  const commands = Object.entries(COMMANDS).map(([name, [result, ...parameters]]) => [
    name,
    library.func(name, typeOf(result), parameters.map(typeOf)),
  ]);
  const bound = Object.fromEntries(commands) as Commands;
  return {
    ...bound,
    extension(instance, name) {
      const [result, ...parameters] = EXTENSION_COMMANDS[name];
      return koffi.decode(
        bound.vkGetInstanceProcAddr(instance, name),
        koffi.proto(typeOf(result), parameters.map(typeOf)),
      );
    },
    addressOf(command): bigint {
      // koffi closes a library with the thread that loaded it, so this opens it once more.
      if (process.platform === "win32") koffi.load("kernel32.dll").func("void *LoadLibraryA(const char *)")(path);
      else koffi.load(null).func("void *dlopen(const char *, int)")(path, RTLD_LAZY);
      return koffi.address(library.symbol(command));
    },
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
