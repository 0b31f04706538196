/** Imports point one way, and only the files that stand for a host know of it. */

import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { posix } from "node:path";
import { expect, test } from "vitest";
import { INLINED } from "../scripts/bundle.ts";

/** Each may import only from itself and from those before it. */
const LAYERS = [
  ...[
    "error.ts",
    "stages.ts",
    "graph",
    "image",
    "backends/reference",
    "runtime",
    "ops",
    "transforms",
    "onnx",
    "optimize",
    "kernel",
    "schedule",
    "ssa",
  ],
  ...[
    "lower",
    "backends",
    "compile",
    "formats",
    "variants",
    "devices",
    "tensor",
    "program",
    "kernel-entry.ts",
    "spirv-entry.ts",
    "index.ts",
    "ort",
  ],
  ...["explorer", "cli"],
];

const root = new URL("../src/", import.meta.url);
const manifest = JSON.parse(readFileSync(new URL("../package.json", root), "utf8"));

const files = readdirSync(root, { recursive: true })
  .map((file) => file.replaceAll("\\", "/"))
  .filter((file) => /\.tsx?$/.test(file));

const imports = files.flatMap((file) => {
  const code = readFileSync(new URL(file, root), "utf8").replace(/\/\*[\s\S]*?\*\//g, "");
  const matches = code.matchAll(
    /(?:^(?:import|export)\s[^";=(]* from |^import |\b(?:(?<!\.)(?:import|require)|getBuiltinModule)\()"([^"]+)"/gm,
  );
  return [...matches].map(([text, specifier]) => ({
    file,
    specifier,
    isTypeOnly: /^(import|export) type /.test(text),
    isLazy: text.startsWith("import("),
  }));
});
const [internal, external] = [true, false].map((ours) =>
  imports.filter(({ specifier }) => /^[.#]/.test(specifier) === ours),
);

const targetOf = ({ file, specifier }) =>
  specifier.startsWith("#") ? specifier.replace("#host/", "") : posix.join(file, "..", specifier);

const layerOf = (file) => LAYERS.findIndex((layer) => file === layer || file.startsWith(`${layer}/`));
const isHost = (file) => /(^|\/)node-[^/]*$|-node\.ts$|^cli\//.test(file);

test("every file is in a layer", () => {
  expect(files.filter((file) => layerOf(file) < 0)).toEqual([]);
});

test("no file imports from a later layer", () => {
  expect(internal.length).toBeGreaterThan(files.length);
  const backwards = internal.filter((each) => layerOf(targetOf(each)) > layerOf(each.file));
  expect(backwards).toEqual([]);
});

test("the runtime imports images, the graph's basic types and the interpreter, and no stage of the compiler", () => {
  const allowed =
    /^(runtime|image|backends\/reference)\/|^(error|stages)\.ts$|^graph\/(condition|constant|data|dtype|facts|graph|limits|routines|size)\.ts$/;
  const running = internal.filter(({ file }) => /^(runtime|image)\//.test(file));
  expect(running.length).toBeGreaterThan(100);
  expect(running.filter((each) => !allowed.test(targetOf(each)))).toEqual([]);
});

test("the compiler imports nothing of the runtime", () => {
  const compiling = internal.filter(
    ({ file }) => layerOf(file) > layerOf("runtime/") && layerOf(file) <= layerOf("compile/"),
  );
  expect(compiling.filter((each) => targetOf(each).startsWith("runtime/"))).toEqual([]);
});

test("tensorkiln/ort loads no stage of the compiler until it needs one", () => {
  const loaded = new Set(["ort/index.ts"]);
  for (const file of loaded) {
    // The build puts the code that these generate in their place.
    if (file.startsWith("compile/support/")) continue;
    const needed = internal.filter((each) => each.file === file && !each.isTypeOnly && !each.isLazy);
    for (const each of needed) loaded.add(targetOf(each) + (each.specifier.startsWith("#") ? "-node.ts" : ""));
  }
  expect([...loaded]).toContain("runtime/cpu/device.ts");
  const stages = /^(ops|transforms|onnx\/operators|optimize|kernel|schedule|lower)\//;
  expect([...loaded].filter((file) => stages.test(file))).toEqual([]);
});

/** A path of imports that ends where it began, if there is one. */
function cycleAmong(edges) {
  const acyclic = new Set();
  const visit = (path) => {
    const file = path.at(-1);
    if (path.indexOf(file) < path.length - 1) return path.slice(path.indexOf(file));
    if (acyclic.has(file)) return undefined;
    for (const edge of edges) {
      const cycle = edge.file === file && visit([...path, targetOf(edge)]);
      if (cycle) return cycle;
    }
    acyclic.add(file);
  };
  return files.map((file) => visit([file])).find(Boolean);
}

test("no file needs itself in order to load", () => {
  expect(cycleAmong(internal.filter(({ isTypeOnly }) => !isTypeOnly))).toBeUndefined();
});

test("in tensor/, types make no cycle either, but that a tensor's methods take and give tensors", () => {
  const edges = internal.filter(({ file }) => file.startsWith("tensor/"));
  const isToMethods = (edge) => edge.file === "tensor/tensor.ts" && targetOf(edge) === "tensor/methods.ts";
  expect(cycleAmong(edges)).toContain("tensor/methods.ts");
  expect(cycleAmong(edges.filter((edge) => !isToMethods(edge)))).toBeUndefined();
});

test("only host files import Node's modules or koffi", () => {
  const hosted = external.filter(({ specifier }) => isBuiltin(specifier) || specifier === "koffi");
  expect(hosted.length).toBeGreaterThan(0);
  expect(hosted.filter(({ file }) => !isHost(file))).toEqual([]);
});

test("the source imports no package that a user would lack", () => {
  const shipped = Object.keys({
    ...manifest.dependencies,
    ...manifest.optionalDependencies,
    ...manifest.peerDependencies,
  }).concat(INLINED);
  // The browser build inlines every package, and the explorer's page and the compiler's worker are bundled before they are shipped.
  const lacking = external.filter(
    ({ file, specifier }) =>
      !/-browser\.ts$|^explorer\/(page\/|assets-)|worker-script-/.test(file) && !shipped.includes(specifier),
  );
  expect(lacking.filter(({ specifier }) => !isBuiltin(specifier))).toEqual([]);
});

test("portable files reach a host only through #host/, which has the same names in Node and in a browser", async () => {
  const portable = internal.filter(
    ({ file }) => !isHost(file) && !/-browser\.ts$|^runtime\/(native|vulkan)\//.test(file),
  );
  expect(portable.filter(({ specifier }) => /-(node|browser)\.ts$/.test(specifier))).toEqual([]);
  const seams = new Set(internal.filter(({ specifier }) => specifier.startsWith("#")).map(targetOf));
  expect(seams.size).toBeGreaterThan(0);
  for (const seam of seams) {
    const names = async (host) => Object.keys(await import(new URL(`${seam}-${host}.ts`, root).href)).sort();
    expect(await names("browser"), seam).toEqual(await names("node"));
  }
});
