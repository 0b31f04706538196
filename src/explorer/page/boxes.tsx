/** How one part of the graph is drawn. */

import type { JSX } from "preact";
import type { Part } from "../plan-graph.ts";
import { type Box, HEADER, PADDING, TOGGLE } from "./scene.ts";

interface BoxProps {
  readonly box: Box;
  readonly part: Part;
  readonly classes: string;
  /** Far out, text is left undrawn, which keeps a view of thousands of boxes quick. */
  readonly detailed: boolean;
}

export function BoxShape({ box, part, classes, detailed }: BoxProps): JSX.Element {
  const { id, x, y, width, height, title, subtitle, open, cells, threads } = box;
  const isPort = ["input", "output", "state", "scalar"].includes(part.kind);
  const family = part.kind === "kernel" ? part.family : "";
  const [left, anchor] = isPort ? [width / 2, "middle" as const] : [PADDING, "start" as const];
  return (
    <g class={`box ${part.kind} ${family} ${classes}`} transform={`translate(${x} ${y})`} data-part={id}>
      <rect class="body" width={width} height={height} rx={isPort ? HEADER / 2 : 8} />
      {detailed && (
        <>
          <title>{[part.name, ...(part.kind === "kernel" ? part.model.nodes : [])].join("\n")}</title>
          <text class="title" x={left} y={19} text-anchor={anchor}>
            {title}
          </text>
          <text class="subtitle" x={left} y={34} text-anchor={anchor}>
            {subtitle}
          </text>
          {open !== undefined && (
            <g class="toggle" transform={`translate(${width - TOGGLE / 2 - 8} ${HEADER / 2})`}>
              <title>{open ? "Collapse" : "Expand"}</title>
              <circle r={TOGGLE / 2} />
              <path d={open ? "M-4 2l4-4 4 4" : "M-4-2l4 4 4-4"} />
            </g>
          )}
          {threads.length > 0 && <path class="thread" d={threads.join("")} />}
          {cells.map((cell, i) => (
            <Cell key={i} cell={cell} />
          ))}
        </>
      )}
    </g>
  );
}

function Cell({ cell }: { readonly cell: Box["cells"][number] }): JSX.Element {
  const { x, y, width, height, title, subtitle, node } = cell;
  return (
    <g class={`cell ${node.role}`} transform={`translate(${x} ${y})`}>
      <title>{`${node.name} ${node.detail}\n${node.type}\n${node.origin}`.trim()}</title>
      <rect width={width} height={height} rx={5} />
      <text class="title" x={width / 2} y={15} text-anchor="middle">
        {title}
      </text>
      <text class="subtitle" x={width / 2} y={27} text-anchor="middle">
        {subtitle}
      </text>
    </g>
  );
}
