/** `tensorkiln compile`. */

import { requestDevice, resolveThreads } from "../devices/devices.ts";
import { TensorkilnError } from "../error.ts";
import { counted } from "../formats/quantities.ts";
import { zeros } from "../graph/data.ts";
import { type CompileTarget, ISAS, type IsaName, wasmTarget } from "../image/target.ts";
import { RUN_KEYS } from "../onnx/run-keys.ts";
import { requireOneProgram } from "../program/async-runner.ts";
import { compileEveryKind } from "../program/compiling/ahead-of-time-node.ts";
import { HostMaker } from "../program/compiling/maker-node.ts";
import { type SpeedOptions, withSpeedOptions } from "../program/model.ts";
import { loadModel } from "../program/read.ts";
import { checkArgument } from "../program/signature.ts";
import { Cache } from "../variants/cache/cache.ts";
import { openCacheFolder, usingFolder } from "./cache.ts";
import { type Report, section } from "./report.ts";
import { argumentsToJson, describeArguments, type Setup, sampleArguments, trying } from "./setup.ts";

const native = (isa: IsaName): CompileTarget => ({ kind: "native", isa });

/** A name stands for several targets where the user cannot know which the other machine will be. */
export const TARGETS: Readonly<Record<string, readonly CompileTarget[]>> = {
  ...Object.fromEntries(
    Object.entries(ISAS).flatMap(([architecture, isas]) => [
      [architecture, isas.map(native)],
      ...isas.map((isa) => [isa, [native(isa)]]),
    ]),
  ),
  wasm: [false, true].flatMap((relaxedSimd) =>
    [false, true].map((isOnArm) => wasmTarget({ relaxedSimd, sharedMemory: true }, isOnArm)),
  ),
};

export async function compile(
  path: string,
  options: Setup & SpeedOptions & { readonly target?: readonly string[] },
): Promise<Report> {
  const folder = openCacheFolder();
  const targets = options.target?.flatMap((name) => TARGETS[name]) ?? [(await requestDevice(options.device)).target];
  if (targets[0].kind === "reference") throw new TensorkilnError("argument", "the reference device compiles nothing");
  const model = withSpeedOptions(await loadModel(path), options);
  requireOneProgram(model);
  const args = await sampleArguments(model.inputs, options);
  for (const [i, { dtype, shape }] of args.entries()) checkArgument(model.inputs[i], dtype, shape);
  const sample = model.takesKeys ? [...args, zeros(RUN_KEYS.dtype, RUN_KEYS.shape)] : args;

  // Elsewhere a cache that cannot be written only costs time, but here it is the whole task.
  const cache = new Cache({
    read: (key) => folder.read(key),
    readSync: (key) => folder.readSync(key),
    write: (key, entry) => usingFolder(folder, () => folder.writeOrThrow(key, entry)),
  });
  const served = await trying(model.inputs, args, () =>
    targets.map((target) => compileEveryKind(model, cache, target, sample)),
  );
  const tuned = options.tune
    ? await new HostMaker(model, undefined, () => cache).makeAsync(
        { inputs: sample, donated: [], target: targets[0] },
        undefined,
        {
          device: await requestDevice(options.device),
          threads: resolveThreads(options.threads),
        },
      )
    : undefined;
  const tuning = tuned?.tuning;
  const verdict = tuning
    ? `\n\nThe tuner tried ${counted(tuning.tried, "tiling")}, rejected ${tuning.wrong} as wrong, and improved ${counted(tuning.improved, "kernel")}.`
    : "";
  const variants = served.flat().length;
  const calls = served[0].map((inputs) => inputs.slice(0, args.length));
  const others = calls.length > 1 ? `\n\nThe other variants are for axes of size 0 or 1, or that stop being so.` : "";
  return {
    json: () => ({
      path: folder.path,
      variants,
      tuning,
      calls: calls.map((call) => argumentsToJson(model.inputs, call)),
    }),
    text: () =>
      `${folder.path} has ${counted(variants, "variant")} of the model, for ${counted(targets.length, "target")}.\n\n` +
      `${section("The first serves calls like this", describeArguments(model.inputs, calls[0]))}${others}${verdict}`,
  };
}
