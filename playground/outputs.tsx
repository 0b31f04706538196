/** A run's outputs, each shown as what its shape suggests: a picture, a heat map, a chart or plain numbers. */

import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Output } from "./messages.ts";

/** With fewer elements along an axis, numbers say more than a drawing. A browser refuses a much larger canvas. */
const [LEAST_DRAWN, MOST_DRAWN] = [8, 8192];
const MAX_LISTED = 12;

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 5, useGrouping: false });

interface Range {
  readonly least: number;
  readonly greatest: number;
}

export function OutputView({ output }: { readonly output: Output }): JSX.Element {
  const { name, dtype, shape, elements } = output;
  const range = useMemo(() => rangeOf(output), [output]);
  const sizes = shape.filter((size) => size !== 1);
  const drawable = (axes: readonly number[]): boolean =>
    axes.every((size) => size >= LEAST_DRAWN && size <= MOST_DRAWN);
  const channels = sizes.length === 2 ? 1 : sizes.length === 3 && [3, 4].includes(sizes[2]) ? sizes[2] : 0;
  const isPicture = channels > 0 && drawable(sizes.slice(0, 2));
  const isChart = sizes.length === 1 && elements.length > MAX_LISTED && drawable(sizes);
  const spell = (value: number | bigint): string =>
    dtype === "bool" ? String(value === 1) : dtype.includes("float") ? digits.format(value) : String(value);

  return (
    <figure class={isPicture || isChart ? "drawn" : ""}>
      {isPicture ? (
        <Picture output={output} height={sizes[0]} width={sizes[1]} channels={channels} range={range} />
      ) : isChart ? (
        <Chart output={output} range={range} />
      ) : (
        <p class="elements">
          {[...elements.slice(0, MAX_LISTED)].map(spell).join("  ") || "no elements"}
          {elements.length > MAX_LISTED && "  …"}
        </p>
      )}
      <figcaption>
        <strong>{name}</strong> {dtype}[{shape.join(", ")}]
        {range.least < range.greatest &&
          dtype !== "bool" &&
          !(isPicture && dtype === "uint8") &&
          `, ${digits.format(range.least)} to ${digits.format(range.greatest)}`}
      </figcaption>
    </figure>
  );
}

/** Of the finite elements. */
function rangeOf({ elements }: Output): Range {
  let [least, greatest] = [Infinity, -Infinity];
  for (const element of elements) {
    const value = Number(element);
    if (!Number.isFinite(value)) continue;
    least = Math.min(least, value);
    greatest = Math.max(greatest, value);
  }
  return { least, greatest };
}

interface DrawingProps {
  readonly output: Output;
  readonly range: Range;
}

/** Bytes are drawn as they are. Anything else is stretched over its range, and with one channel coloured by heat. */
function Picture({
  output,
  range,
  width,
  height,
  channels,
}: DrawingProps & Record<"width" | "height" | "channels", number>): JSX.Element {
  const canvas = useRef<HTMLCanvasElement>(null);
  useLayoutEffect(() => {
    const { dtype, elements } = output;
    const { least, greatest } = dtype === "uint8" ? { least: 0, greatest: 255 } : range;
    const image = new ImageData(width, height);
    image.data.fill(255);
    for (let i = 0; i < elements.length; i++) {
      const level = (Number(elements[i]) - least) / (greatest - least || 1);
      if (channels > 1) image.data[4 * Math.floor(i / channels) + (i % channels)] = 255 * level;
      else image.data.set([20 + 400 * level, 18 + 225 * level ** 1.7, 30 + 170 * level ** 5], 4 * i);
    }
    canvas.current?.getContext("2d")?.putImageData(image, 0, 0);
  }, [output]);
  return <canvas ref={canvas} width={width} height={height} role="img" aria-label={output.name} />;
}

function Chart({ output: { name, elements }, range }: DrawingProps): JSX.Element {
  const [low, high] = [Math.min(0, range.least), Math.max(0, range.greatest)];
  const heightOf = (value: number): number => (high - (Number.isFinite(value) ? value : 0)) / (high - low || 1);
  const bars = [...elements].map(
    (element, i) => `M${i} ${heightOf(0)}V${heightOf(Number(element))}h0.85V${heightOf(0)}z`,
  );
  return (
    <svg viewBox={`0 0 ${elements.length} 1`} preserveAspectRatio="none" role="img" aria-label={name}>
      <path d={bars.join("")} />
    </svg>
  );
}
