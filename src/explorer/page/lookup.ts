/** What the views look up in an exploration: who feeds whom, which kernels are alike, and what a search finds. */

import type { Exploration, Timing } from "../explore.ts";
import type { KernelPart, Part } from "../plan-graph.ts";
import { formatExtents } from "./format.ts";

export interface TimedKernel extends KernelPart, Timing {
  /** Its position among the parts. */
  readonly id: number;
}

/** The launches of one kernel at one shape, with their sums. */
export interface Group extends Timing {
  readonly kernels: readonly TimedKernel[];
}

export class Lookup {
  readonly exploration: Exploration;
  readonly parts: readonly Part[];
  /** In the order of launch. */
  readonly kernels: readonly TimedKernel[];
  /** The slowest first. */
  readonly groups: readonly Group[];
  readonly totalMs: number;
  /** By part: those that take its result. */
  readonly users: readonly (readonly number[])[];
  private readonly words: readonly string[];

  constructor(exploration: Exploration) {
    const { parts } = exploration.planGraph;
    this.exploration = exploration;
    this.parts = parts;
    this.kernels = parts.flatMap((part, id) =>
      part.kind === "kernel" ? { ...part, ...exploration.timings[part.launch], id } : [],
    );
    const alike = new Map<string, TimedKernel[]>();
    for (const kernel of this.kernels) {
      const key = `${kernel.listing} ${kernel.shape}`;
      alike.set(key, [...(alike.get(key) ?? []), kernel]);
    }
    this.groups = [...alike.values()].map(together).sort((a, b) => b.ms - a.ms);
    this.totalMs = sum(this.kernels, ({ ms }) => ms);
    const users = parts.map((): number[] => []);
    for (const [id, { sources }] of parts.entries()) for (const source of sources) users[source].push(id);
    this.users = users;
    this.words = parts.map((part, id) => searchable(`${this.labelOf(id)} ${wordsOf(part)}`));
  }

  kernel(id: number | undefined): TimedKernel | undefined {
    const part = id === undefined ? undefined : this.parts[id];
    return part?.kind === "kernel" ? this.kernels[part.launch] : undefined;
  }

  /** Kernels are numbered from 1, since many share a name. */
  labelOf(id: number): string {
    const part = this.parts[id];
    return part.kind === "kernel" ? `#${part.launch + 1} ${part.name}` : part.name;
  }

  /** The loops, branches and arms around a part, from the innermost out. */
  ancestorsOf(id: number): number[] {
    const { parent } = this.parts[id];
    return parent === undefined ? [] : [parent, ...this.ancestorsOf(parent)];
  }

  kernelsIn(id: number): TimedKernel[] {
    return this.kernels.filter((kernel) => this.ancestorsOf(kernel.id).includes(id));
  }

  /** The parts that mention every word of a query. `#12` is that kernel alone. */
  search(query: string): number[] {
    const terms = (searchable(query).match(/\S+/g) ?? []).map((term) => (/^#\d+$/.test(term) ? `${term} ` : term));
    if (terms.length === 0) return [];
    return [...this.words.keys()].filter((id) => terms.every((term) => this.words[id].includes(term)));
  }
}

export const sum = <T>(items: readonly T[], amount: (item: T) => number): number =>
  items.reduce((total, item) => total + amount(item), 0);

const together = (kernels: readonly TimedKernel[]): Group => ({
  kernels,
  ms: sum(kernels, ({ ms }) => ms),
  count: sum(kernels, ({ count }) => count),
  floor: { bound: kernels[0].floor.bound, ms: sum(kernels, ({ floor }) => floor.ms) },
});

/** A shape is found however it is written: `1×64`, `1x64` or `1, 64`. */
const searchable = (text: string): string => text.toLowerCase().replace(/(?<=\d)\s*[×x,]\s*(?=\d)/g, "×");

function wordsOf(part: Part): string {
  if (part.kind !== "kernel") return `${part.kind} ${part.detail}`;
  const nodes = part.nodes.filter(({ role, name }) => role !== "load" || !name.startsWith("from "));
  return [
    part.family,
    formatExtents(part.shape),
    ...Object.values(part.model).flat(),
    ...nodes.flatMap(({ name, type }) => [name, type]),
  ].join(" ");
}
