/** The graph as rectangles and wires. What is inside an open kernel, loop or branch is arranged by itself, and framed. */

import { counted } from "../../formats/quantities.ts";
import type { FusedNode } from "../plan-graph.ts";
import { formatExtents, formatOperators, formatSpent, formatTime } from "./format.ts";
import { type Arrangement, arranger, type Extent, type Point, type Rectangle } from "./layout.ts";
import { type Lookup, sum } from "./lookup.ts";

export interface Caption {
  readonly title: string;
  readonly subtitle: string;
}

export interface Box extends Rectangle, Caption {
  readonly id: number;
  /** Undefined if it has nothing inside. */
  readonly open: boolean | undefined;
  /** The nodes of an open kernel. Their places are from the corner of the box. */
  readonly cells: readonly (Rectangle & Caption & { readonly node: FusedNode })[];
  readonly threads: readonly string[];
}

export interface Link {
  readonly from: number;
  readonly to: number;
  readonly path: string;
  readonly top: number;
  readonly bottom: number;
}

export interface Scene extends Extent {
  /** By part, each before those inside it. A part in a closed loop or branch has none. */
  readonly boxes: ReadonlyMap<number, Box>;
  readonly links: readonly Link[];
  readonly tags: Arrangement["tags"];
}

/** Captions are in a monospaced face, so their widths are known without measuring them. */
const [TITLE_ADVANCE, SUBTITLE_ADVANCE] = [7.3, 6.1];
const MAX_CAPTION = 44;
export const HEADER = 44;
export const PADDING = 12;
/** The room for the button that opens a box. */
export const TOGGLE = 26;
const CELL_HEIGHT = 34;

/** Gives a function that lays out the scene for any set of open parts, and caches what it can between calls. */
export function sceneBuilder(lookup: Lookup): (open: ReadonlySet<number>) => Scene {
  const { parts } = lookup;
  const [arrangeParts, arrangeNodes] = [arranger({ across: 20, down: 30 }), arranger({ across: 12, down: 20 })];
  const { members, sources } = nest(lookup);
  const captions = parts.map((_, id) => captionOf(lookup, id));

  function kernelContents(nodes: readonly FusedNode[]): Contents {
    const labels = nodes.map(({ name, type }) => ({ title: clip(name), subtitle: clip(type) }));
    const { places, wires, tags, width, height } = arrangeNodes(
      nodes.map(({ sources }, i) => ({ width: widthOf(labels[i]) + 16, height: CELL_HEIGHT, sources })),
    );
    return {
      width,
      height,
      draw: (_, at) => ({
        cells: [
          ...places.map((place, i) => ({ ...moved(place, at), ...labels[i], node: nodes[i] })),
          ...tags.map((tag) => {
            const node = nodes[tag.source];
            return {
              ...moved(tag, at),
              title: clip(node.name, 8),
              subtitle: "",
              node: { ...node, role: "load" as const },
            };
          }),
        ],
        threads: wires.map(({ points }) => pathThrough(points.map((point) => moved(point, at)))),
      }),
    };
  }

  return (open) => {
    const boxes = new Map<number, Box>();
    const links: Link[] = [];
    const tags: Scene["tags"][number][] = [];

    function blockContents(ids: readonly number[]): Contents {
      const positions = new Map(ids.map((id, position) => [id, position]));
      const insides = ids.map((id) => {
        const part = parts[id];
        if (!canOpen(lookup, id) || !open.has(id)) return undefined;
        return part.kind === "kernel" ? kernelContents(part.nodes) : blockContents(members.get(id) ?? []);
      });
      const arranged = arrangeParts(
        ids.map((id, i) => ({
          width:
            Math.max(widthOf(captions[id]) + (canOpen(lookup, id) ? TOGGLE : 0), insides[i]?.width ?? 0) + 2 * PADDING,
          height: HEADER + (insides[i] ? insides[i].height + 1.5 * PADDING : 0),
          sources: [...sources[id]].map((source) => positions.get(source) as number),
        })),
      );
      const draw: Contents["draw"] = (corner, offset) => {
        const at = moved(offset, corner);
        for (const [i, id] of ids.entries()) {
          const [place, inside] = [moved(arranged.places[i], at), insides[i]];
          const state = canOpen(lookup, id) ? open.has(id) : undefined;
          const box: Box = { ...place, ...captions[id], id, open: state, cells: [], threads: [] };
          boxes.set(id, box);
          if (inside)
            boxes.set(id, {
              ...box,
              ...inside.draw(place, { x: (place.width - inside.width) / 2, y: HEADER + PADDING / 2 }),
            });
        }
        for (const wire of arranged.wires) {
          const points = wire.points.map((point) => moved(point, at));
          const [top, bottom] = [points[0].y, points[points.length - 1].y];
          links.push({ from: ids[wire.from], to: ids[wire.to], path: pathThrough(points), top, bottom });
        }
        for (const tag of arranged.tags) tags.push({ ...moved(tag, at), source: ids[tag.source] });
        return {};
      };
      return { width: arranged.width, height: arranged.height, draw };
    }

    const { width, height, draw } = blockContents(members.get(undefined) ?? []);
    draw({ x: 0, y: 0 }, { x: 0, y: 0 });
    return { width, height, boxes, links, tags };
  };
}

/** The inside of a box, whose size is known before its place is. */
interface Contents extends Extent {
  draw(corner: Point, offset: Point): Partial<Pick<Box, "cells" | "threads">>;
}

function canOpen({ parts }: Lookup, id: number): boolean {
  const part = parts[id];
  return part.kind === "kernel" ? part.nodes.length > 0 : parts[id + 1]?.parent === id;
}

/** The members of each block, and each part's sources within its own. A wire that crosses a frame ends at the frame. */
function nest(lookup: Lookup): { members: Map<number | undefined, number[]>; sources: Set<number>[] } {
  const members = new Map<number | undefined, number[]>();
  const sources = lookup.parts.map(() => new Set<number>());
  const outermostFirst = (id: number): number[] => [id, ...lookup.ancestorsOf(id)].reverse();
  for (const [id, part] of lookup.parts.entries()) {
    const siblings = members.get(part.parent) ?? [];
    members.set(part.parent, siblings);
    siblings.push(id);
    for (const source of part.sources) {
      const [from, to] = [outermostFirst(source), outermostFirst(id)];
      const depth = from.findIndex((each, i) => each !== to[i]);
      // The arms of a branch write the same buffers, but nothing flows between them.
      if (lookup.parts[to[depth]].kind !== "arm") sources[to[depth]].add(from[depth]);
    }
  }
  return { members, sources };
}

function captionOf(lookup: Lookup, id: number): Caption {
  const part = lookup.parts[id];
  const title = clip(lookup.labelOf(id));
  if (part.kind === "kernel") {
    const kernel = lookup.kernels[part.launch];
    // Kernels that are alike get one width whatever their numbers and times, so that layers can share a layout.
    const name = clip(formatOperators(kernel) || kernel.name, 36);
    const widest = `#${lookup.kernels.length} ${name}`.length;
    const time = formatSpent(kernel).padEnd("0.00 ms".length);
    return {
      title: `#${kernel.launch + 1} ${name}`.padEnd(widest),
      subtitle: `${clip(formatExtents(kernel.shape), 32)} · ${time}`,
    };
  }
  if (!["loop", "branch", "arm"].includes(part.kind)) return { title, subtitle: clip(part.detail) };
  const kernels = lookup.kernelsIn(id);
  const ran = kernels.length === 0 || kernels.some(({ count }) => count > 0);
  return {
    title,
    subtitle: `${counted(kernels.length, "kernel")} · ${ran ? formatTime(sum(kernels, ({ ms }) => ms)) : "not run"}`,
  };
}

/** The middle goes, since a model's names differ most at their ends. */
export function clip(text: string, most: number = MAX_CAPTION): string {
  const characters = [...text];
  if (characters.length <= most) return text;
  const half = (most - 1) >> 1;
  return [...characters.slice(0, half), "…", ...characters.slice(half + 1 - most)].join("");
}

const widthOf = ({ title, subtitle }: Caption): number =>
  Math.ceil(Math.max(title.length * TITLE_ADVANCE, subtitle.length * SUBTITLE_ADVANCE));

const moved = <T extends Point>(point: T, by: Point): T => ({ ...point, x: point.x + by.x, y: point.y + by.y });

/** A curve that sets out and arrives vertically, and rounds the bends between. */
function pathThrough([first, ...rest]: readonly Point[]): string {
  const last = rest[rest.length - 1];
  const stops = [first, ...(rest.length > 2 ? rest.slice(0, -1) : []), last];
  const curves = stops.slice(1).map(({ x, y }, i) => {
    const middle = (stops[i].y + y) / 2;
    return `C${stops[i].x} ${middle} ${x} ${middle} ${x} ${y}`;
  });
  return `M${first.x} ${first.y}${curves.join("")}`;
}
