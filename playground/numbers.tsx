/** An output's elements in a dialog, a page at a time. The last axis goes across, and all the others down. */

import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import { printElement } from "../src/tensor/print.ts";
import type { Output } from "./messages.ts";

const PAGE = { row: 16, column: 8 } as const;
type Direction = keyof typeof PAGE;

export function Numbers({ output: { name, dtype, shape, elements } }: { readonly output: Output }): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const [first, setFirst] = useState({ row: 0, column: 0 });
  // A vector reads better down the page.
  const outer = shape.filter((size) => size > 1).length > 1 ? shape.slice(0, -1) : shape;
  const rows = outer.reduce((count, size) => count * size, 1);
  const counts = { row: rows, column: elements.length / rows };

  const page = (direction: Direction): number[] => {
    const start = Math.max(0, Math.min(first[direction], counts[direction] - 1));
    return Array.from({ length: Math.min(PAGE[direction], counts[direction] - start) }, (_, i) => start + i);
  };
  const placeOf = (row: number): string =>
    outer.map((size, axis) => Math.floor(row / outer.slice(axis + 1).reduce((a, b) => a * b, 1)) % size).join(", ");
  const field = (direction: Direction): JSX.Element | false =>
    counts[direction] > PAGE[direction] && (
      <label>
        From {direction}{" "}
        <input
          type="number"
          min={0}
          max={counts[direction] - 1}
          defaultValue="0"
          onInput={({ currentTarget }) =>
            setFirst({ ...first, [direction]: Math.floor(currentTarget.valueAsNumber) || 0 })
          }
        />
      </label>
    );

  return (
    <>
      <button type="button" class="link" aria-label={`Numbers of ${name}`} onClick={() => dialog.current?.showModal()}>
        Numbers
      </button>
      <dialog ref={dialog} class="numbers" aria-label={name}>
        <header>
          <strong>{name}</strong>
          {field("row")}
          {field("column")}
          <button type="button" onClick={() => dialog.current?.close()}>
            Close
          </button>
        </header>
        <table>
          {counts.column > 1 && (
            <thead>
              <tr>
                <td />
                {page("column").map((column) => (
                  <th key={column}>{column}</th>
                ))}
              </tr>
            </thead>
          )}
          <tbody>
            {page("row").map((row) => (
              <tr key={row}>
                <th scope="row">{placeOf(row)}</th>
                {page("column").map((column) => (
                  <td key={column}>{printElement(dtype, elements[row * counts.column + column])}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </dialog>
    </>
  );
}
