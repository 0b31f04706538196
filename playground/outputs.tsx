/** A run's outputs, each drawn as its shape suggests: a picture, a heat map or a chart. Any can be read as numbers. */

import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Scalar } from "../src/graph/data.ts";
import { printElement } from "../src/tensor/print.ts";
import type { Output } from "./messages.ts";
import { Numbers } from "./numbers.tsx";

/** With fewer elements along an axis, numbers say more than a drawing. */
const LEAST_DRAWN = 8;
/** About the pixels that there is room for. A longer axis is drawn in groups. */
const MOST_DRAWN = 720;
/** A drawing that would be wider or taller than this is stretched. */
const MAX_ASPECT = 3;
const MAX_LISTED = 12;

/** Of the finite elements. */
interface Range {
  readonly least: Scalar;
  readonly greatest: Scalar;
  /** How many are not finite. */
  readonly others: number;
}

export function OutputView({ output }: { readonly output: Output }): JSX.Element {
  const { name, dtype, shape, elements } = output;
  const range = useMemo(() => rangeOf(output), [output]);
  const sizes = shape.filter((size) => size !== 1);
  const channels = sizes.length === 2 ? 1 : sizes.length === 3 && [3, 4].includes(sizes[2]) ? sizes[2] : 0;
  const isPicture = channels > 0 && Math.min(sizes[0], sizes[1]) >= LEAST_DRAWN;
  const isChart = sizes.length === 1 && elements.length > MAX_LISTED;
  const spell = (value: Scalar): string => printElement(dtype, value);
  const { least, greatest, others } = range;
  const facts = [
    `${dtype}[${shape.join(", ")}]`,
    least <= greatest &&
      (least < greatest ? `${spell(least)} to ${spell(greatest)}` : `${others ? "" : "all "}${spell(least)}`),
    isPicture && isLogarithmic(range, channels) && "coloured by logarithm",
    others > 0 && `${others} not finite`,
  ];

  return (
    <figure class={isPicture || isChart ? "drawn" : ""}>
      {isPicture ? (
        <Picture output={output} rows={sizes[0]} columns={sizes[1]} channels={channels} range={range} />
      ) : isChart ? (
        <Chart output={output} range={range} />
      ) : (
        <p class="elements">
          {[...elements.slice(0, MAX_LISTED)].map(spell).join("  ") || "no elements"}
          {elements.length > MAX_LISTED && "  …"}
        </p>
      )}
      <figcaption>
        <strong>{name}</strong> {facts.filter(Boolean).join(", ")}{" "}
        {elements.length > MAX_LISTED && <Numbers output={output} />}
      </figcaption>
    </figure>
  );
}

function rangeOf({ elements }: Output): Range {
  let [least, greatest, others]: [Scalar, Scalar, number] = [Infinity, -Infinity, 0];
  for (const element of elements) {
    if (!Number.isFinite(Number(element))) others++;
    else [least, greatest] = [element < least ? element : least, element > greatest ? element : greatest];
  }
  return { least, greatest, others };
}

interface DrawingProps {
  readonly output: Output;
  readonly range: Range;
}

/** Probabilities, for one, would otherwise be black but for a few points. */
const isLogarithmic = ({ least, greatest }: Range, channels: number): boolean =>
  channels === 1 && least > 0 && Number(greatest) / Number(least) > 1e4;

/** The values that are drawn as black and as white. Colours in a usual range are drawn as they are, and anything else is stretched. */
function scaleOf({ output, range }: DrawingProps, channels: number): [number, number] {
  const [least, greatest] = [Number(range.least), Number(range.greatest)];
  if (output.dtype === "uint8" && channels > 1) return [0, 255];
  if (channels > 1 && least >= 0 && greatest <= 1) return [0, 1];
  return least < greatest ? [least, greatest] : [least - Math.abs(least) - 1, least + Math.abs(least) + 1];
}

/** One channel is coloured by heat. A pixel for several elements has the greatest, so that a peak stays in sight. */
function Picture(props: DrawingProps & Record<"rows" | "columns" | "channels", number>): JSX.Element {
  const { output, rows, columns, channels } = props;
  const [width, height] = [columns, rows].map((size) => Math.ceil(size / Math.ceil(size / MOST_DRAWN)));
  const canvas = useRef<HTMLCanvasElement>(null);
  useLayoutEffect(() => {
    const curve = isLogarithmic(props.range, channels) ? Math.log : Number;
    const [black, white] = scaleOf(props, channels).map((end) => curve(end));
    const levels = new Float32Array(width * height * channels);
    for (const [i, element] of output.elements.entries()) {
      const place = Math.floor(i / channels);
      const [x, y] = [((place % columns) * width) / columns, (Math.floor(place / columns) * height) / rows].map(
        Math.floor,
      );
      const at = (y * width + x) * channels + (i % channels);
      levels[at] = Math.max(levels[at], (curve(Number(element)) - black) / (white - black));
    }
    const image = new ImageData(width, height);
    image.data.fill(255);
    for (const [i, level] of levels.entries()) {
      if (channels > 1) image.data[4 * Math.floor(i / channels) + (i % channels)] = 255 * level;
      else image.data.set([20 + 400 * level, 18 + 225 * level ** 1.7, 30 + 170 * level ** 5], 4 * i);
    }
    canvas.current?.getContext("2d")?.putImageData(image, 0, 0);
  }, [output]);
  const isStretched = Math.max(columns / rows, rows / columns) > MAX_ASPECT;
  return (
    <canvas
      ref={canvas}
      class={isStretched ? "stretched" : ""}
      width={width}
      height={height}
      role="img"
      aria-label={output.name}
    />
  );
}

/** A bar for several elements reaches from the least to the greatest. */
function Chart({ output: { name, elements }, range }: DrawingProps): JSX.Element {
  const [low, high] = [Math.min(0, Number(range.least)), Math.max(0, Number(range.greatest))];
  const group = Math.ceil(elements.length / MOST_DRAWN);
  const bars = Array.from({ length: Math.ceil(elements.length / group) }, (_, i) => {
    const values = Array.from<Scalar, number>(elements.subarray(i * group, (i + 1) * group), Number).filter(
      Number.isFinite,
    );
    const [top, bottom] = [Math.max, Math.min].map(
      (end) => (high - values.reduce((a, b) => end(a, b), 0)) / (high - low || 1),
    );
    return `M${i} ${bottom}V${top}h0.85V${bottom}z`;
  });
  return (
    <svg viewBox={`0 0 ${bars.length} 1`} preserveAspectRatio="none" role="img" aria-label={name}>
      <path d={bars.join("")} />
    </svg>
  );
}
