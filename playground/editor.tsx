/** A program's text in CodeMirror, with the line of the last error marked. */

import { javascript } from "@codemirror/lang-javascript";
import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { EditorView, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { minimalSetup } from "codemirror";
import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Failure } from "./messages.ts";

const COLOURS = HighlightStyle.define([
  { tag: tags.keyword, class: "keyword" },
  { tag: [tags.string, tags.typeName], class: "type" },
  { tag: [tags.number, tags.bool], class: "numeral" },
  { tag: tags.comment, class: "comment" },
]);

/** Marks text that the page has put in, which is saved already and may be behind another tab's by now. */
const OUTSIDE = "outside";

interface EditorProps {
  readonly text: string;
  readonly failure: Failure | undefined;
  onEdit(text: string): void;
}

/** Give it a `key` for each program, so that undoing never brings back another's text. */
export function Editor({ text, failure, onEdit }: EditorProps): JSX.Element {
  const parent = useRef<HTMLDivElement>(null);
  const editor = useRef<EditorView | undefined>(undefined);

  useLayoutEffect(() => {
    const view = new EditorView({
      parent: parent.current as HTMLDivElement,
      doc: text,
      extensions: [
        minimalSetup,
        lineNumbers(),
        EditorView.lineWrapping,
        javascript({ typescript: true }),
        syntaxHighlighting(COLOURS),
        EditorView.contentAttributes.of({ "aria-label": "The program" }),
        EditorView.updateListener.of(({ docChanged, state, transactions }) => {
          if (docChanged && !transactions.some((each) => each.isUserEvent(OUTSIDE))) onEdit(state.doc.toString());
        }),
      ],
    });
    editor.current = view;
    return () => view.destroy();
  }, []);

  // Text from outside comes in as an edit, which can be undone like any other.
  useLayoutEffect(() => {
    const view = editor.current as EditorView;
    const { doc } = view.state;
    if (doc.toString() !== text)
      view.dispatch({ changes: { from: 0, to: doc.length, insert: text }, userEvent: OUTSIDE });
  }, [text]);

  useLayoutEffect(() => {
    const view = editor.current as EditorView;
    const { doc } = view.state;
    if (!failure?.line || failure.line > doc.lines) return view.dispatch(setDiagnostics(view.state, []));
    const { from, to, text: line } = doc.line(failure.line);
    const mark = { from: to - line.trimStart().length, to, severity: "error", message: failure.message } as const;
    view.dispatch(setDiagnostics(view.state, [mark]), { effects: EditorView.scrollIntoView(from, { yMargin: 40 }) });
  }, [failure]);

  return <div class="editor" ref={parent} />;
}
