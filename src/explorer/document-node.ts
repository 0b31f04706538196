/** An exploration as one HTML file, which holds all that it needs and is forbidden to ask for more. */

import { createHash } from "node:crypto";
import type { Exploration } from "./explore.ts";

export async function documentOf(exploration: Exploration): Promise<string> {
  const { script, style } = await import("./assets-node.ts");
  const allow = (text: string): string => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
  // A model's names appear only in here. With no `<`, nothing in them can end the element or open a comment.
  const data = JSON.stringify(exploration).replaceAll("<", "\\u003c");
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; script-src ${allow(script)}; style-src ${allow(style)}">
<link rel="icon" href="data:,">
<title>tensorkiln explorer</title>
<style>${style}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="exploration">${data}</script>
<script>${script}</script>
</body>
</html>
`;
}
