/** The details of the selected part, or with none, where to start. */

import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { counted, formatBytes } from "../../formats/quantities.ts";
import type { OtherPart } from "../plan-graph.ts";
import {
  formatCount,
  formatExtents,
  formatOperators,
  formatRate,
  formatShare,
  formatSpent,
  formatTime,
} from "./format.ts";
import { Gauge } from "./gauge.tsx";
import { Listing } from "./listing.tsx";
import type { Group, TimedKernel } from "./lookup.ts";
import { Figure } from "./summary.tsx";
import { Tabs } from "./tabs.tsx";
import type { ViewProps } from "./view.ts";

const STAGES = ["Nodes", "AST", "SSA", "Code"] as const;
type Stage = (typeof STAGES)[number];

const SLOWEST_SHOWN = 6;

const MEANINGS: Readonly<Record<OtherPart["kind"], string>> = {
  input: "An input of the program.",
  output: "An output of the program.",
  routine:
    "An operation that is no kernel. The run hands its operands to TypeScript, and its time is not counted here.",
  scalar: "A condition or a size that the plan reads from a tensor.",
  state: "What a loop carries from one trip to the next.",
  loop: "Its kernels are launched once on each trip, and their times are sums over the trips.",
  branch: "Only the chosen arm runs.",
  arm: "One arm of a branch.",
};

export function Inspector(props: ViewProps): JSX.Element {
  const { lookup, selection, select } = props;
  const [stage, setStage] = useState<Stage>("AST");
  const heading = useRef<HTMLElement>(null);
  // In a narrow page the details are below the view, where a choice would seem to have done nothing.
  useEffect(() => {
    if (!document.activeElement?.closest("search")) heading.current?.scrollIntoView({ block: "nearest" });
  }, [selection]);
  if (selection === undefined) return <Overview {...props} />;

  const { id } = selection;
  const part = lookup.parts[id];
  const links = (label: string, ids: readonly number[]): JSX.Element | false =>
    ids.length > 0 && (
      <Figure label={label}>
        {ids.map((other) => (
          <button key={other} type="button" class="link" onClick={() => select(other)}>
            {lookup.labelOf(other)}
          </button>
        ))}
      </Figure>
    );
  const names = (label: string, all: readonly string[]): JSX.Element | false =>
    all.length > 0 && <Figure label={label}>{all.join(", ")}</Figure>;
  const neighbours = (
    <>
      {links("Reads", part.sources)}
      {links("Feeds", lookup.users[id])}
    </>
  );
  return (
    <aside class={`inspector ${part.kind === "kernel" ? part.family : ""}`} aria-label="Details">
      <header ref={heading}>
        <h2 aria-live="polite">{lookup.labelOf(id)}</h2>
        <button type="button" aria-label="Close the details" onClick={() => select(undefined)}>
          ×
        </button>
      </header>
      {part.kind === "kernel" ? (
        <>
          <Speed kernel={lookup.kernels[part.launch]} totalMs={lookup.totalMs} />
          <dl class="facts">
            {names("Operators", part.model.operators)}
            {names("Nodes", part.model.nodes)}
            {names("Weights", part.model.weights)}
            <Figure label="Shape">{formatExtents(part.shape)}</Figure>
            <Figure label="Work">
              {part.shape.every((size) => /^\d+$/.test(size))
                ? `${formatCount(part.operations)} operations, ${formatBytes(part.bytes)}`
                : "depends on data"}
            </Figure>
            {neighbours}
          </dl>
          <Tabs label="Stages" names={STAGES} current={stage} choose={setStage} />
          <Listing
            key={`${id} ${stage}`}
            label={stage}
            wraps={stage === "Nodes" || stage === "AST"}
            text={textOf(props, lookup.kernels[part.launch], stage)}
          />
        </>
      ) : (
        <>
          <p>{MEANINGS[part.kind]}</p>
          <dl class="facts">
            {part.detail && part.kind !== "routine" && <Figure label="Type">{part.detail}</Figure>}
            {neighbours}
          </dl>
        </>
      )}
    </aside>
  );
}

function Speed({ kernel, totalMs }: { readonly kernel: TimedKernel; readonly totalMs: number }): JSX.Element {
  const { ms, count, floor, operations, bytes } = kernel;
  if (count === 0) return <p>It was not launched for these inputs.</p>;
  const rate =
    floor.bound === "arithmetic"
      ? formatRate((count * operations) / ms, "FLOP")
      : formatRate((count * bytes) / ms, "B");
  return (
    <div class="speed">
      <dl class="figures">
        <Figure label={count === 1 ? `${formatShare(ms, totalMs)} of all` : `in ${counted(count, "trip")}`}>
          {formatTime(ms)}
        </Figure>
        {floor.ms > 0 && <Figure label={`${floor.bound} floor`}>{formatTime(floor.ms)}</Figure>}
        {floor.ms > 0 && ms > 0 && <Figure label={`${formatShare(floor.ms, ms)} of best`}>{rate}</Figure>}
      </dl>
      <Gauge timing={kernel} fullMs={ms} />
    </div>
  );
}

function textOf({ lookup }: ViewProps, { listing, nodes }: TimedKernel, stage: Stage): string {
  const { ast, ssa, code } = lookup.exploration.planGraph.listings[listing];
  if (stage !== "Nodes") return { AST: ast, SSA: ssa, Code: code }[stage];
  const lines = nodes.map(({ role, name, type, detail, origin, sources }, i) => {
    const operands = sources.length > 0 ? `(${sources.map((source) => `%${source}`).join(", ")})` : "";
    return `%${i}: ${type} = ${role === "load" || role === "weight" ? "load " : ""}${name}${operands} ${detail}${origin && `  // ${origin}`}`;
  });
  return lines.join("\n") || "This kernel only prepares memory for another.";
}

function Overview({ lookup, select }: ViewProps): JSX.Element {
  const { inputs, limits } = lookup.exploration;
  const slow = (group: Group): JSX.Element => {
    const [{ id, name, launch, shape, family }] = group.kernels;
    return (
      <li key={id} class={family}>
        <button type="button" onClick={() => select(id)}>
          <span class="name">
            #{launch + 1} {formatOperators(group.kernels[0]) || name} <small>{formatExtents(shape)}</small>
          </span>
          <span>
            {group.count > 1 && <small>×{formatCount(group.count)} </small>}
            {formatSpent(group)}
          </span>
          <Gauge timing={group} fullMs={lookup.groups[0].ms} />
        </button>
      </li>
    );
  };
  return (
    <aside class="inspector overview" aria-label="Overview">
      <h2>Where the time goes</h2>
      <p>Each coloured box is a kernel. Choose one to see its code, or expand it to see the nodes fused into it.</p>
      <ol class="slowest">{lookup.groups.slice(0, SLOWEST_SHOWN).map(slow)}</ol>
      <h2>Floors</h2>
      <p>
        The solid part of a bar is its floor: the time that the kernel's arithmetic or its memory traffic must take, at
        the best rates measured on this device.
      </p>
      <dl class="facts">
        <Figure label="Arithmetic">{formatRate(limits.operationsPerMs, "FLOP")}</Figure>
        {limits.bandwidths.map(({ footprint, bytesPerMs }) => (
          <Figure key={footprint} label={`Memory, ${formatBytes(footprint).replace(".0", "")}`}>
            {formatRate(bytesPerMs, "B")}
          </Figure>
        ))}
      </dl>
      {inputs.length > 0 && <h2>Inputs</h2>}
      <dl class="facts">
        {inputs.map(({ name, type }) => (
          <Figure key={name} label={name}>
            {type}
          </Figure>
        ))}
      </dl>
      <p class="keys">
        Drag or scroll to pan, and pinch or <kbd>Ctrl</kbd>-scroll to zoom. In the graph, <kbd>↑</kbd> <kbd>↓</kbd>{" "}
        choose, <kbd>Enter</kbd> expands and <kbd>0</kbd> fits. <kbd>/</kbd> searches.
      </p>
    </aside>
  );
}
