/** Writes the table of operators into docs/onnx.md: `npm run docs:operators`. A test checks that it is current. */

import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { FAMILIES } from "../src/onnx/operators/index.ts";
import { HOST_FAMILIES } from "../src/onnx/stepwise/operators.ts";

export const PAGE: string = fileURLToPath(new URL("../docs/onnx.md", import.meta.url));

export function withOperatorTable(page: string): string {
  const rows = [...FAMILIES, ...HOST_FAMILIES]
    .sort((a, b) => a.domain.localeCompare(b.domain, "en"))
    .map(({ title, domain, operators }) => {
      const names = Object.keys(operators).sort((a, b) => a.localeCompare(b, "en"));
      return `| ${domain || "default"} | ${title} | ${names.join(", ")} |`;
    });
  const table = ["| Domain | Family | Operators |", "|---|---|---|", ...rows].join("\n");
  return page.replace(/(<!-- operators -->).*(<!-- \/operators -->)/s, `$1\n${table}\n$2`);
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  writeFileSync(PAGE, withOperatorTable(readFileSync(PAGE, "utf8")));
