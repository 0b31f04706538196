/** The tables against Vulkan's own header, as a C compiler reads it. */

import { spawnSync } from "node:child_process";
import { homedir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadKoffi } from "../../../src/runtime/optional-node.ts";
import { COMMANDS, STRUCTURES, VK } from "../../../src/runtime/vulkan/api.ts";
import { typesOf } from "../../../src/runtime/vulkan/loader-node.ts";

/** Debian's are older than matrix units. */
const HEADERS = join(homedir(), ".cache/tensorkiln/mesa/include");

const compile = (source: string) =>
  spawnSync("g++", ["-fsyntax-only", "-std=c++17", `-I${HEADERS}`, "-x", "c++", "-"], {
    input: `#include <stddef.h>\n#include <vulkan/vulkan_core.h>\n${source}`,
    encoding: "utf8",
  });

/** `Is<T>` says how a value of the type is passed, and for a pointer to a structure, its size. */
const TRAITS = `
template <class T> struct Is { static constexpr long kind = sizeof(T), target = 0; };
template <> struct Is<float> { static constexpr long kind = -4, target = 0; };
template <> struct Is<void> { static constexpr long kind = 0, target = 0; };
template <class T> constexpr long complete(decltype(sizeof(T))) { return sizeof(T); }
template <class T> constexpr long complete(...) { return 0; }
template <class T> struct Is<const T *> { static constexpr long kind = 8, target = complete<T>(0); };
template <long... N> struct List {};
template <class R, class... A> List<Is<R>::kind, Is<A>::kind...> kinds(R (*)(A...));
template <int N, class A, class... B> struct Nth : Nth<N - 1, B...> {};
template <class A, class... B> struct Nth<0, A, B...> : Is<A> {};
template <int N, class R, class... A> Nth<N, R, A...> nth(R (*)(A...));
template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
`;

const tagOf = (name: string) =>
  `VK_STRUCTURE_TYPE_${name
    .slice(2)
    .replace(/(?<=[a-z])(?=[A-Z\d])/g, "_")
    .replace(/(?<=3|Int_8)/, "_")
    .replace("Float_16Int_8", "Float16_Int8")
    .toUpperCase()}`;

test("every constant, offset, size and prototype is the header's", () => {
  const typeOf = typesOf(loadKoffi("this test"));
  const kindOf = (type: string) => (type === "f32" ? -4 : typeOf(type).size);
  const pointee = (type: string) => (type.endsWith("*") && type !== "void*" ? typeOf(type.slice(0, -1)).size : 0);

  const constants = Object.entries(VK).map(([name, value]) => `VK_${name} == ${value}`);
  const structures = Object.entries(STRUCTURES).flatMap(([name, members]) => [
    `sizeof(${name}) == ${typeOf(name).size} && alignof(${name}) == ${typeOf(name).alignment}`,
    ...Object.entries(members).flatMap(([member, type]) => {
      if (typeof type === "number") return `${tagOf(name)} == ${type}`;
      if (member.startsWith("_")) return [];
      const is = `Is<decltype(${name}::${member})>`;
      return [
        `offsetof(${name}, ${member}) == ${typeOf(name).members[member].offset}`,
        `${is}::kind == ${kindOf(type)}`,
        ...(pointee(type) ? [`${is}::target == ${pointee(type)}`] : []),
      ];
    }),
  ]);
  const commands = Object.entries(COMMANDS).flatMap(([name, types]) => [
    `same<decltype(kinds(${name})), List<${types.map(kindOf)}>>`,
    ...types.flatMap((type, at) => (pointee(type) ? `decltype(nth<${at}>(${name}))::target == ${pointee(type)}` : [])),
  ]);
  const claims = [...constants, ...structures, ...commands, "sizeof(VkBufferCopy) == 1"];
  const { stderr } = compile(TRAITS + claims.map((claim) => `static_assert(${claim}, "${claim}");`).join("\n"));
  // The false claim shows that the compiler judged them.
  expect(stderr.match(/error: .*/g)).toEqual(["error: static assertion failed: sizeof(VkBufferCopy) == 1"]);
});
