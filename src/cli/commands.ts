/** The grammar of the command line. Each command gives a `Report`, which is printed here as text or as JSON. */

import { Command, CommanderError, InvalidArgumentError, Option } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { STAGES } from "../compile/inspect.ts";
import { TensorkilnError } from "../error.ts";
import { bench } from "./bench.ts";
import { cache } from "./cache.ts";
import { compare } from "./compare.ts";
import { compile, TARGETS } from "./compile.ts";
import { convert } from "./convert.ts";
import { devices } from "./devices.ts";
import { doctor } from "./doctor.ts";
import { explain } from "./explain.ts";
import { inspect } from "./inspect.ts";
import { printable, type Report } from "./report.ts";
import { run } from "./run.ts";

export interface Output {
  write(text: string): unknown;
}

function share(text: string): number {
  if (text.trim() !== "" && Number(text) >= 0) return Number(text);
  throw new InvalidArgumentError("It must be a number, 0 or more.");
}

const MODEL = "an ONNX model or a saved program: a path or a URL";

/** Gives the exit status. */
export async function execute(args: readonly string[], out: Output, err: Output): Promise<number> {
  const fail = (code: string, message: string): void => {
    err.write(
      `${args.includes("--json") ? JSON.stringify({ error: { code, message } }) : `error: ${printable(message)}`}\n`,
    );
  };
  let status = 0;
  const root = new Command("tensorkiln")
    .description("Compiles tensor programs to machine code, and runs them.")
    .version(manifest.version)
    .configureOutput({
      writeOut: (text) => out.write(text),
      writeErr: (text) => err.write(text),
      outputError: (text) => fail("argument", text.replace(/^error: /, "").trimEnd()),
    })
    .exitOverride();
  const define = (command: Command, options: readonly Option[], act: (...args: never[]) => Promise<Report>): void => {
    for (const option of options) command.addOption(option);
    command.option("--json", "print JSON").action(async (...actual) => {
      const report = await act(...(actual as never[]));
      if (report.isFailure) status = 2;
      out.write(`${command.opts().json ? JSON.stringify(report.json()) : printable(report.text())}\n`);
    });
  };
  const onModel = (name: string, description: string): Command =>
    root.command(name).description(description).argument("<model>", MODEL);

  const device = new Option("--device <name>", "cpu, native, wasm, reference, vulkan or webgpu").default("cpu");
  const threads = new Option("--threads <count>", "the most threads to use (default: every core)").argParser(count);
  const input = new Option(
    "--input <name=file...>",
    "a .npy, .npz, .safetensors, .json or .pb file for an input; without a name, a file of named tensors",
  );
  const output = new Option(
    "--output <file...>",
    "a .safetensors or .json file for all outputs, or name=file for one in any format",
  );
  const shape = new Option("--shape <name=1x128...>", "the shape of a generated input; axes left open have size 1");
  const runs = new Option(
    "--runs <count>",
    "the number of timed runs (default: as many as fill two seconds)",
  ).argParser(count);
  const clocks = new Option("--clocks", "on a GPU, also time each kernel's workgroups with a clock inside it");
  const stage = new Option("--stage <name>", "print one stage of compilation, and not the summary").choices([
    "source",
    ...STAGES,
  ]);
  const html = new Option("--html <file>", "time the kernels, and write a page to explore them in").conflicts("stage");
  const amd = new Option("--amd", "print the SPIR-V that an AMD GPU would get; needs no GPU")
    .implies({ stage: "code" })
    .conflicts(["device", "html"]);
  const target = new Option("--target <name...>", "compile for other machines than this")
    .choices(Object.keys(TARGETS))
    .conflicts("device");
  const tune = new Option(
    "--tune",
    "time other tilings on the device, for the given sizes, and keep the best",
  ).conflicts("target");
  const roundProducts = new Option("--round-products", "compile as the option roundProducts does");
  const against = new Option("--against <name>", "the other device").default("reference");
  const tolerance = new Option("--tolerance <share>", "the gap allowed, as a share of a tensor's greatest element")
    .argParser(share)
    .default(1e-3);
  const clear = new Option("--clear", "remove all that it holds");

  define(onModel("run", "run a model on tensors from files"), [input, output, device, threads], run);
  define(onModel("inspect", "list inputs, outputs, operators, weights, and all that is unsupported"), [], inspect);
  define(
    onModel("bench", "measure load time, latency, memory, and the time of each kernel"),
    [shape, input, runs, clocks, device, threads],
    bench,
  );
  define(
    onModel("explain", "show the kernels that a model becomes, or one stage of compilation"),
    [shape, input, stage, html, amd, device, threads],
    explain,
  );
  define(
    onModel("compare", "run a model on two devices, and name the first node where they differ"),
    [shape, input, device, against, tolerance, threads],
    compare,
  );
  define(
    onModel("compile", "fill the cache with a model's code, so that a later process starts at once"),
    [shape, input, target, tune, roundProducts, device, threads],
    compile,
  );
  define(
    root.command("cache").description("show the cache of compiled code, which TENSORKILN_CACHE names"),
    [clear],
    cache,
  );
  define(
    onModel("convert", "save a model as a program, or a program as a model").argument(
      "<output>",
      "a .tkp, .json or .onnx file",
    ),
    [],
    convert,
  );
  define(
    root
      .command("devices")
      .description("list the devices, and why any cannot be used")
      .argument("[names...]", "only these"),
    [],
    devices,
  );
  define(
    root
      .command("doctor")
      .description("test and time each device, as a report to paste into an issue")
      .argument("[names...]", "only these"),
    [],
    doctor,
  );

  try {
    await root.parseAsync(args, { from: "user" });
    return status;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode;
    fail(
      error instanceof TensorkilnError ? error.code : "internal",
      error instanceof Error ? error.message : String(error),
    );
    return 1;
  }
}

function count(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("It must be a whole number of at least 1.");
  return Number(text);
}
