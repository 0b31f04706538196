/** Text from any stage of the compiler. The stages share enough of a vocabulary for one light colouring. */

import type { JSX } from "preact";
import { useMemo } from "preact/hooks";

/** Beyond this many characters, colouring would make a click slow. */
const MAX_COLOURED = 60_000;

const TOKENS = new RegExp(
  [
    /\b(?:kernel|for|over|accumulator|reduce|check|function|func|fn|loop|while|if|else|end|yield|return|let|var)\b|^[\w.$]+:$/,
    /\b(?:b?float\d+|u?int\d+|bool|[fiu](?:8|16|32|64)(?:x\d+)?|v128|[xyz]mm\d+)\b/,
    /(?<![\w$%.])-?\d[\d.]*(?:e[+-]?\d+)?\b/,
  ]
    .map(({ source }) => `(${source})`)
    .join("|"),
  "m",
);
/** Splitting by `TOKENS` gives plain text and then each of its groups, over and over. */
const CLASSES = [undefined, "keyword", "type", "numeral"];

interface ListingProps {
  readonly label: string;
  readonly text: string;
  readonly wraps: boolean;
}

export function Listing({ label, text, wraps }: ListingProps): JSX.Element {
  const coloured = useMemo(() => {
    if (text.length > MAX_COLOURED) return text;
    return text.split(TOKENS).flatMap((piece, i): JSX.Element | string | [] => {
      const kind = CLASSES[i % CLASSES.length];
      return !piece ? [] : kind ? <span class={kind}>{piece}</span> : piece;
    });
  }, [text]);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it.
    <pre class={wraps ? "listing wrapped" : "listing"} role="tabpanel" aria-label={label} tabIndex={0}>
      {coloured}
    </pre>
  );
}
