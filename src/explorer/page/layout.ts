/**
 * Places boxes from top to bottom, with dagre. Its time grows faster than a graph does and its recursion overflows on a
 * deep one, so a long list is cut into bands that are laid out apart. Bands that are alike, as a model's layers are,
 * share one layout, and resizing a box lays out only its own band again.
 */

import { Graph, layout } from "@dagrejs/dagre";

export interface Point {
  readonly x: number;
  readonly y: number;
}

export interface Extent {
  readonly width: number;
  readonly height: number;
}

/** The point is its top left corner. */
export type Rectangle = Point & Extent;

export const overlap = (a: Rectangle, b: Rectangle): boolean =>
  a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

export interface Item extends Extent {
  /** The positions of earlier items. */
  readonly sources: readonly number[];
}

export interface Wire {
  readonly from: number;
  readonly to: number;
  readonly points: readonly Point[];
}

export interface Arrangement extends Extent {
  readonly places: readonly Rectangle[];
  readonly wires: readonly Wire[];
  /** A source that is bands away has a tag beside its user, and its wire starts there. */
  readonly tags: readonly (Rectangle & { readonly source: number })[];
}

export interface Spacing {
  readonly across: number;
  readonly down: number;
}

/** dagre takes a few tens of milliseconds over a band. Within this range it ends where the fewest wires are cut. */
const [SHORTEST_BAND, LONGEST_BAND] = [24, 56];
const TAG: Extent = { width: 64, height: 20 };
/** Stands for the neighbouring band, at either end of a band. */
const JUNCTION: Extent = { width: 1, height: 1 };

interface Band extends Extent {
  readonly places: readonly Rectangle[];
  readonly routes: readonly (readonly Point[])[];
}

type Edge = readonly [from: number, to: number];

/** Gives a function that places boxes, and caches the layout of each band. */
export function arranger(spacing: Spacing): (items: readonly Item[]) => Arrangement {
  const known = new Map<string, Band>();
  return (items) =>
    arrange(items, (boxes, edges) => {
      const key = `${boxes.map(({ width, height }) => [width, height])};${edges}`;
      const band = known.get(key) ?? layOutBand(boxes, edges, spacing);
      known.set(key, band);
      return band;
    });
}

function arrange(items: readonly Item[], layOut: (boxes: Extent[], edges: Edge[]) => Band): Arrangement {
  const starts = cutIntoBands(items);
  const places: Rectangle[] = [];
  const wires: Wire[] = [];
  const tags: Arrangement["tags"][number][] = [];
  /** How far the last band took each wire that leaves it. */
  let arriving = new Map<number, readonly Point[]>();
  let [width, height] = [0, 0];

  for (const [number, start] of starts.entries()) {
    const [end = items.length, nextEnd = items.length] = starts.slice(number + 1, number + 3);
    const boxes: Extent[] = items.slice(start, end);
    const add = (box: Extent): number => boxes.push(box) - 1;
    const isHere = (item: number): boolean => item >= start && item < end;
    const links = items.slice(start, end).flatMap(({ sources }, i) => sources.map((from): Edge => [from, start + i]));
    const leaving = [...new Set(items.slice(end, nextEnd).flatMap(({ sources }) => sources.filter(isHere)))];
    const [top, bottom] = [arriving.size, leaving.length].map((count) => (count > 0 ? add(JUNCTION) : -1));

    // A box that takes several wires from the band above takes them along one route.
    const edges = [
      ...links.map(
        ([from, to]): Edge => [isHere(from) ? from - start : arriving.has(from) ? top : add(TAG), to - start],
      ),
      ...leaving.map((from): Edge => [from - start, bottom]),
    ];
    const band = layOut(boxes, edges);
    const moved = <T extends Point>(point: T): T => ({ ...point, x: point.x - band.width / 2, y: point.y + height });
    const routes = band.routes.map((route) => route.map(moved));

    places.push(...band.places.slice(0, end - start).map(moved));
    for (const [i, [from, to]] of links.entries()) {
      const before = arriving.get(from);
      wires.push({ from, to, points: before ? [...before, ...routes[i].slice(1)] : routes[i] });
      if (!before && !isHere(from)) tags.push({ ...moved(band.places[edges[i][0]]), source: from });
    }
    arriving = new Map(leaving.map((from, i) => [from, routes[links.length + i].slice(0, -1)]));
    width = Math.max(width, band.width);
    height += band.height + (end < items.length && leaving.length === 0 ? TAG.height : 0);
  }

  const centred = <T extends Point>(point: T): T => ({ ...point, x: point.x + width / 2 });
  return {
    width,
    height,
    places: places.map(centred),
    tags: tags.map(centred),
    wires: wires.map((wire) => ({ ...wire, points: wire.points.map(centred) })),
  };
}

/** The position at which each band starts. */
function cutIntoBands(items: readonly Item[]): number[] {
  const lastUse = items.map((_, i) => i);
  for (const [i, { sources }] of items.entries()) for (const source of sources) lastUse[source] = i;
  const starts = items.length > 0 ? [0] : [];
  for (let start = 0; items.length - start > LONGEST_BAND; starts.push(start)) {
    const first = start;
    const wiresCut = (cut: number): number => lastUse.slice(first, cut).filter((use) => use >= cut).length;
    start += SHORTEST_BAND;
    for (let cut = start; cut <= first + LONGEST_BAND; cut++) if (wiresCut(cut) <= wiresCut(start)) start = cut;
  }
  return starts;
}

function layOutBand(boxes: readonly Extent[], edges: readonly Edge[], { across, down }: Spacing): Band {
  const graph = new Graph();
  graph.setGraph({ nodesep: across, edgesep: across / 2, ranksep: down });
  for (const [i, { width, height }] of boxes.entries()) graph.setNode(`n${i}`, { width, height });
  for (const [from, to] of edges) graph.setEdge(`n${from}`, `n${to}`, {});
  layout(graph);

  const places = boxes.map(({ width, height }, i) => {
    const { x, y } = graph.node(`n${i}`);
    return { x: x - width / 2, y: y - height / 2, width, height };
  });
  // dagre aims a wire at the middle of a box. It reads better if it leaves from the bottom and enters at the top.
  const inset = ({ x, width }: Rectangle, toward: Point): number =>
    x + width / 2 + Math.max(-width / 3, Math.min(width / 3, (toward.x - x - width / 2) / 2));
  const routes = edges.map(([from, to]) => {
    const [source, target] = [places[from], places[to]];
    const bends: Point[] = graph.edge(`n${from}`, `n${to}`).points.slice(1, -1);
    return [
      { x: inset(source, bends[0]), y: source.y + source.height },
      ...bends,
      { x: inset(target, bends[bends.length - 1]), y: target.y },
    ];
  });
  const { width, height } = graph.graph();
  return { width, height, places, routes };
}
