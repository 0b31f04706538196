/** Numbers as the page shows them. */

import type { KernelPart } from "../plan-graph.ts";

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export function formatTime(ms: number): string {
  if (ms >= 1000) return `${digits.format(ms / 1000)} s`;
  if (ms >= 1) return `${digits.format(ms)} ms`;
  return ms >= 0.001 || ms === 0 ? `${digits.format(ms * 1000)} µs` : `${digits.format(ms * 1e6)} ns`;
}

/** A launch in a branch that was not taken, or in a loop of no trips, has no time. */
export const formatSpent = ({ ms, count }: { ms: number; count: number }): string =>
  count === 0 ? "not run" : formatTime(ms);

export function formatShare(part: number, whole: number): string {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return percent > 0 && percent < 1 ? "<1%" : `${Math.round(percent)}%`;
}

export const formatRate = (perMs: number, unit: "FLOP" | "B"): string => `${digits.format(perMs / 1e6)} G${unit}/s`;

export const formatCount = (count: number): string => count.toLocaleString("en");

/** What the model calls a kernel's work. A traced function has no operators but the kernel's own. */
export const formatOperators = ({ model: { operators }, family, name }: KernelPart): string =>
  [...(family === "movement" && operators.length > 0 ? [name, "for"] : []), ...operators].join(" ");

export const formatExtents = (shape: readonly string[]): string => shape.join("×") || "scalar";
