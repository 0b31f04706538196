/**
 * `npm run check:api`: the public declarations are those of the snapshot in api/, and name no type that a user cannot
 * import. `--update` rewrites the snapshot. It reads dist/, so build first.
 */

import { rmSync, writeFileSync } from "node:fs";
import { posix, resolve } from "node:path";
import { Extractor, ExtractorConfig, ExtractorLogLevel, type ExtractorMessage } from "@microsoft/api-extractor";
import { Command } from "commander";
import manifest from "../package.json" with { type: "json" };
import { scratch } from "./project.ts";

/**
 * Not exported, and no leak: the lists from which the methods of `Tensor` and the operation names of custom kernels are
 * spelled. The snapshot has their contents.
 */
const LISTS = ["TensorMethods", "Functions", "functions", "NOT_METHODS", "UNARY", "BINARY", "REDUCTIONS"];

const { update } = new Command("npm run check:api --")
  .option("--update", "accept the declarations as they are now", false)
  .parse()
  .opts<{ update: boolean }>();

// One module with every entry, so that an entry may use the types of another.
const everything = resolve("dist/entries.d.ts");
const reexports = Object.entries(manifest.exports).flatMap(([path, conditions]) => {
  if (typeof conditions === "string") return [];
  const from = `./${posix.relative("dist", conditions.types).replace(/\.d\.ts$/, ".js")}`;
  return `export * ${path === "." ? "" : `as ${posix.basename(path)}`} from "${from}";`;
});
writeFileSync(everything, reexports.join("\n"));
process.on("exit", () => rmSync(everything));

const configuration = ExtractorConfig.prepare({
  configObject: {
    projectFolder: resolve("."),
    mainEntryPointFilePath: everything,
    compiler: {
      overrideTsconfig: { compilerOptions: { module: "nodenext", types: [], skipLibCheck: true }, files: [everything] },
      skipLibCheck: true,
    },
    apiReport: {
      enabled: true,
      reportFileName: manifest.name,
      reportFolder: "api",
      reportTempFolder: scratch,
      includeForgottenExports: true,
    },
    newlineKind: "lf",
    messages: { extractorMessageReporting: { "ae-forgotten-export": { logLevel: ExtractorLogLevel.Error } } },
  },
  configObjectFullPath: undefined,
  packageJsonFullPath: resolve("package.json"),
});

function excuseLists(message: ExtractorMessage): void {
  if (message.messageId === "ae-forgotten-export" && LISTS.some((name) => message.text.includes(`"${name}"`)))
    message.logLevel = ExtractorLogLevel.None;
}

const { succeeded, apiReportChanged } = Extractor.invoke(configuration, {
  localBuild: update,
  printApiReportDiff: !update,
  messageCallback: excuseLists,
});
if (apiReportChanged && !update) console.error("If the change is meant: npm run check:api -- --update");
if (succeeded) console.log("ok   the public declarations are those of the snapshot");
else process.exitCode = 1;
