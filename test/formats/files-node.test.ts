import { execFileSync } from "node:child_process";
import {
  chmodSync,
  chownSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  statSync,
  symlinkSync,
  truncateSync,
} from "node:fs";
import { expect, test } from "vitest";
import { withFile, writeAtomically } from "../../src/formats/files-node.ts";
import { refusal, scratch } from "../scratch.ts";

/** Large enough to be read in several pieces, and no two words alike. */
const CONTENTS = new Uint8Array(Uint32Array.from({ length: 2_500_001 }, (_, i) => i).buffer);

test("a large range is read whole and in order", async () => {
  const path = scratch({ large: CONTENTS })("large");
  for (const [offset, length] of [
    [0, CONTENTS.length],
    [7, CONTENTS.length - 12],
    [5, 0],
  ]) {
    const bytes = await withFile(path, (file) => file.read(offset, length));
    expect(Buffer.compare(bytes, CONTENTS.subarray(offset, offset + length))).toBe(0);
  }
});

test("a file that shrinks while it is read is an error", async () => {
  const path = scratch({ large: CONTENTS })("large");
  const read = () =>
    withFile(path, (file) => {
      truncateSync(path, 100);
      return file.read(0, file.size);
    });
  expect(await refusal(read)).toBe("io: the file became shorter while it was read");
});

test("saving through a link replaces the file that it names, which stays private", async () => {
  const path = scratch({ "store/weights": "old" });
  chmodSync(path("store/weights"), 0o600);
  symlinkSync("store/weights", path("latest"));
  await writeAtomically(path("latest"), [new TextEncoder().encode("new")]);
  expect(readlinkSync(path("latest"))).toBe("store/weights");
  expect(readFileSync(path("store/weights"), "utf8")).toBe("new");
  expect(statSync(path("store/weights")).mode & 0o777).toBe(0o600);
});

test("saving through links whose target is not there yet makes the target", async () => {
  const path = scratch({ "store/deep/other": "" });
  symlinkSync("store/deep", path("folder"));
  symlinkSync("folder/../weights", path("next"));
  symlinkSync(path("next"), path("latest"));
  await writeAtomically(path("latest"), [new TextEncoder().encode("new")]);
  expect(readlinkSync(path("latest"))).toBe(path("next"));
  expect(readFileSync(path("store/weights"), "utf8")).toBe("new");
});

test.each([
  ["itself", /^io: .*too many symbolic links/],
  ["nowhere/weights", /^io: .*no such file/],
])("a link to %s is an error, and stays", async (target, error) => {
  const path = scratch()("itself");
  symlinkSync(target, path);
  expect(await refusal(() => writeAtomically(path, []))).toMatch(error);
  expect(readlinkSync(path)).toBe(target);
});

test("a file keeps the permissions that the umask would take away", async () => {
  const path = scratch({ shared: "old" })("shared");
  chmodSync(path, 0o666);
  await writeAtomically(path, []);
  expect(statSync(path).mode & 0o777).toBe(0o666);
});

// Only root can give a file away.
const asRoot = test.runIf(process.getuid?.() === 0);

asRoot("a file keeps its owner and group", async () => {
  const path = scratch({ theirs: "old" })("theirs");
  chownSync(path, 1234, 5678);
  await writeAtomically(path, []);
  expect(statSync(path)).toMatchObject({ uid: 1234, gid: 5678, size: 0 });
});

asRoot("a file whose owner cannot be kept is left as it is", () => {
  const path = scratch({ theirs: "old" });
  chmodSync(path(), 0o777);
  const script = `
    import { writeAtomically } from ${JSON.stringify(new URL("../../src/formats/files-node.ts", import.meta.url))};
    process.setuid(1234);
    await writeAtomically(process.argv[1], []).catch((error) => console.log(error.message));`;
  const args = ["--import", "tsx", "--input-type=module", "-e", script, path("theirs")];
  expect(execFileSync(process.execPath, args, { encoding: "utf8" })).toMatch(/its owner and group are 0:/);
  expect([readdirSync(path()), readFileSync(path("theirs"), "utf8")]).toEqual([["theirs"], "old"]);
});

test("a pipe is not replaced", async () => {
  const path = scratch()("pipe");
  execFileSync("mkfifo", [path]);
  expect(await refusal(() => writeAtomically(path, []))).toMatch(/^io: .* is not a file$/);
  expect(statSync(path).isFIFO()).toBe(true);
});
