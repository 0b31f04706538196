/** The playground: a program or a model on one side, and what the compiler makes of it on the other. */

import { type JSX, render } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { Tabs } from "../src/explorer/page/tabs.tsx";
import { useDrafts } from "./drafts.ts";
import { Editor } from "./editor.tsx";
import { DEVICES, type Job, type ModelSource } from "./messages.ts";
import { ModelForm } from "./model-form.tsx";
import { Results } from "./results.tsx";
import { useSession } from "./session.ts";

/** The text of each file in programs/, by its title. The build defines it. */
declare const EXAMPLES: Readonly<Record<string, string>>;

const MODEL = "Model";
const PAGES = [...Object.keys(EXAMPLES), MODEL];
const PHASES = {
  idle: "",
  waiting: "Set the inputs, then press Run.",
  running: "Running…",
  measuring: "Timing the kernels…",
};

function Playground(): JSX.Element {
  const session = useSession();
  const drafts = useDrafts(EXAMPLES);
  const [page, setPage] = useState(PAGES.find((name) => `#${encodeURIComponent(name)}` === location.hash) ?? PAGES[0]);
  const [device, setDevice] = useState<Job["device"]>(DEVICES[0]);
  const [model, setModel] = useState<ModelSource | undefined>(undefined);
  /** How often a button has replaced the program, after which the last run says nothing of it. */
  const [replacements, setReplacements] = useState(0);
  const { phase, failure } = session;

  const source: Job["source"] | undefined = page === MODEL ? model : { kind: "program", text: drafts.texts[page] };
  const start = (): void => source && session.run({ device, source });
  const run = (): void => {
    if (source?.kind === "model") {
      const settled = { ...source, isSettled: true };
      setModel(settled);
      session.run({ device, source: settled });
    } else start();
  };
  const replaceText = (replace: (name: string) => void): void => {
    replace(page);
    setReplacements(replacements + 1);
  };
  const open = (list: FileList | null | undefined): void => {
    const isModel = ({ name }: File): number => Number(/\.(onnx|tkp)$/i.test(name));
    const files = [...(list ?? [])].sort((a, b) => isModel(b) - isModel(a));
    if (files.length === 0) return;
    setModel({ kind: "model", files, settings: new Map(), isSettled: false });
    setPage(MODEL);
  };

  useLayoutEffect(() => {
    history.replaceState(null, "", `#${encodeURIComponent(page)}`);
    session.clear();
  }, [page, model?.files, replacements]);
  useLayoutEffect(start, [page, model?.files, replacements, device]);

  useLayoutEffect(() => {
    const listening = new AbortController();
    // Before the editor, which would take a dropped file for text and Control-Enter for a new line.
    const intercept = <K extends keyof DocumentEventMap>(
      type: K,
      applies: (event: DocumentEventMap[K]) => unknown,
      act?: (event: DocumentEventMap[K]) => void,
    ): void => {
      const listener = (event: DocumentEventMap[K]): void => {
        if (!applies(event)) return;
        event.preventDefault();
        event.stopPropagation();
        act?.(event);
      };
      document.addEventListener(type, listener, { capture: true, signal: listening.signal });
    };
    const hasFiles = ({ dataTransfer }: DragEvent): unknown => dataTransfer?.types.includes("Files");
    intercept("dragover", hasFiles);
    intercept("drop", hasFiles, ({ dataTransfer }) => open(dataTransfer?.files));
    intercept("keydown", ({ key, ctrlKey, metaKey }) => key === "Enter" && (ctrlKey || metaKey), run);
    return () => listening.abort();
  });

  return (
    <div class="page playground">
      <header class="masthead">
        <span class="brand">tensorkiln</span>
        <h1>Playground</h1>
        <p>Compiled and run in this browser. Edit a program, or drop an ONNX model anywhere.</p>
      </header>
      <main>
        <section class="source" aria-label="Source">
          <Tabs label="Sources" names={PAGES} current={page} choose={setPage} />
          {page === MODEL ? (
            <ModelForm model={model} declared={session.declared ?? []} open={open} change={setModel} run={run} />
          ) : (
            <Editor key={page} text={drafts.texts[page]} failure={failure} onEdit={(text) => drafts.edit(page, text)} />
          )}
          {failure && (
            <p class="failure" role="alert">
              <strong>{failure.line === undefined ? "Error" : `Line ${failure.line}`}:</strong> {failure.message}
            </p>
          )}
          <div class="actions">
            <button type="button" class="primary" disabled={!source} title="Control-Enter" onClick={run}>
              Run
            </button>
            <label>
              on{" "}
              <select
                aria-label="Device"
                value={device}
                onChange={({ currentTarget }) => setDevice(DEVICES[currentTarget.selectedIndex])}
              >
                {DEVICES.map((name) => (
                  <option key={name}>{name}</option>
                ))}
              </select>
            </label>
            {(phase === "running" || phase === "measuring") && (
              <button type="button" onClick={session.stop}>
                Stop
              </button>
            )}
            <output>{PHASES[phase]}</output>
            {drafts.canRestore(page) && (
              <button type="button" title="Bring back what Reset put aside" onClick={() => replaceText(drafts.restore)}>
                Restore
              </button>
            )}
            {page !== MODEL && drafts.texts[page] !== EXAMPLES[page] && (
              <button
                type="button"
                title="Put your text aside, and bring back the example"
                onClick={() => replaceText(drafts.reset)}
              >
                Reset
              </button>
            )}
          </div>
        </section>
        <Results progress={session} />
      </main>
    </div>
  );
}

render(<Playground />, document.body);
