/** A cache of a test's own, and a count of what is compiled in spite of it. */

import { onTestFinished, vi } from "vitest";
import * as compiler from "../../../src/compile/compile.ts";
import * as thread from "../../../src/program/compiling/thread-node.ts";
import { CacheFolder } from "../../../src/variants/cache/folder-node.ts";
import { scratch } from "../../scratch.ts";

export function watchedCache() {
  const folder = new CacheFolder(scratch()());
  vi.stubEnv("TENSORKILN_CACHE", folder.path);
  const [here, elsewhere] = [vi.spyOn(compiler, "compile"), vi.spyOn(thread, "compileElsewhere")];
  onTestFinished(() => {
    vi.unstubAllEnvs();
    for (const spy of [here, elsewhere]) spy.mockRestore();
  });
  /** What `act` gives, and how often a call had to wait for the compiler, on this thread and on the other. */
  async function counting(act) {
    for (const spy of [here, elsewhere]) spy.mockClear();
    const result = await act();
    const compiled = here.mock.calls.filter(([, { target }]) => target.kind !== "reference");
    return { result, here: compiled.length, elsewhere: elsewhere.mock.calls.filter(([, awaited]) => awaited).length };
  }
  return { folder, counting, elsewhere };
}
