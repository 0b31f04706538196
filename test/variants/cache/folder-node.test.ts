import * as fs from "node:fs";
import { expect, test, vi } from "vitest";
import { CacheFolder } from "../../../src/variants/cache/folder-node.ts";
import { openStore } from "../../../src/variants/cache/store-node.ts";
import { scratch } from "../../scratch.ts";

const key = (number: number) => String(number).padStart(64, "0");
const ENTRY = { code: Uint8Array.of(1, 2, 3), words: new Map([["n", Infinity]]) };
const posix = test.skipIf(process.platform === "win32");

function filled(maxBytes?: number) {
  const folder = new CacheFolder(scratch()("new/images"), maxBytes);
  folder.write(key(1), ENTRY);
  return { folder, file: folder.files()[0].path };
}

posix("an entry comes back as it was, from a folder that only its owner can enter", () => {
  const { folder, file } = filled();
  expect(folder.readSync(key(1))).toEqual(ENTRY);
  expect(folder.readSync(key(2))).toBeUndefined();
  expect([folder.path, file].map((path) => fs.statSync(path).mode & 0o777)).toEqual([0o700, 0o600]);
});

test("no change to any byte of an entry, and no cut, goes unnoticed", () => {
  const { folder, file } = filled();
  const whole = fs.readFileSync(file);
  for (let i = 0; i < whole.length; i++) {
    for (const damaged of [whole.subarray(0, i), whole.with(i, whole[i] ^ 1)]) {
      fs.writeFileSync(file, damaged);
      expect(folder.readSync(key(1))).toBeUndefined();
    }
  }
  folder.write(key(1), ENTRY);
  expect(folder.readSync(key(1))).toEqual(ENTRY);
});

test("an entry under another's name is not read", () => {
  const { folder, file } = filled();
  fs.renameSync(file, file.replace(key(1), key(2)));
  expect(folder.readSync(key(2))).toBeUndefined();
});

posix.each([
  ["folder", 0o770],
  ["folder", 0o1777],
  ["file", 0o606],
])("a %s that others can write to is not read, with one warning", (which, mode) => {
  using warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  const { folder, file } = filled();
  fs.chmodSync(which === "file" ? file : folder.path, mode);
  expect([folder.readSync(key(1)), folder.readSync(key(1))]).toEqual([undefined, undefined]);
  expect(warn.mock.calls).toEqual([[expect.stringContaining("others can write to")]]);
});

test.runIf(process.geteuid?.() === 0)("a folder of another user is neither read nor written", () => {
  using warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  const { folder } = filled();
  fs.chownSync(folder.path, 12345, 12345);
  folder.write(key(2), ENTRY);
  expect([folder.readSync(key(1)), folder.files().length]).toEqual([undefined, 1]);
  expect(warn.mock.calls).toEqual([[expect.stringContaining("belongs to another user")]]);
});

test("the stalest entries go when the folder is full, and other files never do", () => {
  const { folder, file } = filled(2e6);
  fs.writeFileSync(`${folder.path}/notes.image`, "mine");
  for (let i = 2; i < 100; i++) {
    folder.write(key(i), new Uint8Array(1e5));
    fs.utimesSync(file.replace(key(1), key(i)), i, i);
    expect(folder.readSync(key(1))).toEqual(ENTRY);
    expect(folder.files().reduce((total, { bytes }) => total + bytes, 0)).toBeLessThanOrEqual(2e6);
  }
  expect([2, 99].map((i) => folder.readSync(key(i)) !== undefined)).toEqual([false, true]);
  folder.clear();
  expect(fs.readdirSync(folder.path)).toEqual(["notes.image"]);
});

test("a folder that cannot be made is no error", () => {
  const folder = new CacheFolder(scratch({ file: "" })("file/images"));
  folder.write(key(1), ENTRY);
  expect(folder.readSync(key(1))).toBeUndefined();
});

test.runIf(process.platform === "linux").each([
  [{ TENSORKILN_CACHE: "/named" }, "/named"],
  [{ TENSORKILN_CACHE: "off" }, undefined],
  [{ TENSORKILN_CACHE: "", XDG_CACHE_HOME: "/xdg" }, "/xdg/tensorkiln/images"],
  [{ TENSORKILN_CACHE: "", XDG_CACHE_HOME: "relative", HOME: "/home/u" }, "/home/u/.cache/tensorkiln/images"],
])("%j chooses %s", (variables, path) => {
  try {
    for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
    expect(openStore()?.path).toBe(path);
  } finally {
    vi.unstubAllEnvs();
  }
});
