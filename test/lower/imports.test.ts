import { readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { expect, test } from "vitest";

const root = new URL("../../src/", import.meta.url);

function importsOf(file: string): string[] {
  const matches = readFileSync(new URL(file, root), "utf8").matchAll(/ from "(\.[^"]+)";$/gm);
  return [...matches].map(([, specifier]) => posix.join(file, "..", specifier));
}

test.each(["kernel", "lower"])("no imports in %s form a cycle, even of types", (folder) => {
  const files = readdirSync(new URL(folder, root), { recursive: true })
    .filter((file) => file.endsWith(".ts"))
    .map((file) => `${folder}/${file.replaceAll("\\", "/")}`);
  const left = new Map(files.map((file) => [file, importsOf(file)]));
  expect(left.size).toBeGreaterThan(0);
  // Files that import none of those left can be taken away, until only the cycles and their importers remain.
  for (let count = Infinity; left.size < count; ) {
    count = left.size;
    for (const [file, imported] of left) if (!imported.some((other) => left.has(other))) left.delete(file);
  }
  expect([...left.keys()]).toEqual([]);
});
