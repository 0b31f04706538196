/** The explorer: three views of one run, which share a selection and a search, beside the details of what is selected. */

import type { JSX } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Exploration } from "../explore.ts";
import { ArenaView } from "./arena.tsx";
import { GraphView } from "./graph.tsx";
import { Inspector } from "./inspector.tsx";
import { KernelTable } from "./kernel-table.tsx";
import { Lookup } from "./lookup.ts";
import { Summary } from "./summary.tsx";
import { Tabs } from "./tabs.tsx";
import type { Selection, ViewProps } from "./view.ts";

const VIEWS = ["Graph", "Kernels", "Memory"] as const;

/** Its state is about one exploration, so give it a new `key` with another. */
export function Explorer({ exploration }: { readonly exploration: Exploration }): JSX.Element {
  const lookup = useMemo(() => new Lookup(exploration), [exploration]);
  const [view, setView] = useState<(typeof VIEWS)[number]>("Graph");
  const [selection, setSelection] = useState<Selection | undefined>(undefined);
  const [query, setQuery] = useState("");
  const matches = useMemo(() => lookup.search(query), [lookup, query]);
  const found = useMemo(() => (query.trim() ? new Set(matches) : undefined), [matches]);
  const select: ViewProps["select"] = (id, inSight = false) => setSelection(id === undefined ? id : { id, inSight });
  const props: ViewProps = { lookup, selection, found, select };

  const search = (text: string): void => {
    setQuery(text);
    const [first] = lookup.search(text);
    if (first !== undefined) select(first);
  };
  return (
    <div class="explorer">
      <div class="panes">
        <Summary {...props} />
        <section class="views">
          <div class="toolbar">
            <Tabs label="Views" names={VIEWS} current={view} choose={setView} />
            <Search query={query} matches={matches} current={selection?.id} search={search} select={select} />
          </div>
          <div class="stage" role="tabpanel" aria-label={view}>
            {/* The graph stays, so that it keeps its place and what is open in it. */}
            <div class="layer" inert={view !== "Graph"}>
              <GraphView {...props} />
            </div>
            {view === "Kernels" && <KernelTable {...props} />}
            {view === "Memory" && <ArenaView {...props} />}
          </div>
        </section>
        <Inspector {...props} />
      </div>
    </div>
  );
}

interface SearchProps {
  readonly query: string;
  readonly matches: readonly number[];
  readonly current: number | undefined;
  search(query: string): void;
  select(id: number | undefined): void;
}

function Search({ query, matches, current, search, select }: SearchProps): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const onKeyDown = (event: KeyboardEvent): void => {
      if (event.key !== "/" || (event.target as Element).closest("input, select, [contenteditable]")) return;
      event.preventDefault();
      input.current?.focus();
      input.current?.select();
    };
    document.addEventListener("keydown", onKeyDown);
    return () => document.removeEventListener("keydown", onKeyDown);
  }, []);

  const at = matches.indexOf(current ?? -1);
  const step = (by: number): void => {
    if (matches.length > 0) select(matches.at(at < 0 ? Math.min(0, by) : (at + by) % matches.length));
  };
  return (
    <search>
      <input
        ref={input}
        type="search"
        aria-label="Search"
        placeholder="Find an operator, node, weight or shape"
        spellcheck={false}
        value={query}
        onInput={({ currentTarget }) => search(currentTarget.value)}
        onKeyDown={({ key, shiftKey }) => key === "Enter" && step(shiftKey ? -1 : 1)}
      />
      {query.trim() && (
        <>
          <output>{matches.length === 0 ? "No match" : `${at < 0 ? "–" : at + 1} of ${matches.length}`}</output>
          <button type="button" aria-label="Previous match" disabled={matches.length === 0} onClick={() => step(-1)}>
            ↑
          </button>
          <button type="button" aria-label="Next match" disabled={matches.length === 0} onClick={() => step(1)}>
            ↓
          </button>
        </>
      )}
    </search>
  );
}
