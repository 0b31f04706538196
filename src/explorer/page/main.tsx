/** The script of the page that `explain --html` writes. */

import { render } from "preact";
import type { Exploration } from "../explore.ts";
import { Explorer } from "./explorer.tsx";

const exploration: Exploration = JSON.parse(document.querySelector("#exploration")?.textContent ?? "");
const { title, device } = exploration;

document.title = `${title} · tensorkiln explorer`;
render(
  <div class="page">
    <header class="masthead">
      <span class="brand">tensorkiln</span>
      <h1>{title}</h1>
      <p>{device}</p>
    </header>
    <main>
      <Explorer exploration={exploration} />
    </main>
  </div>,
  document.body,
);
