/** The user's edits of each example. They outlive the page, are the same in every tab, and are never thrown away. */

import { useLayoutEffect, useState } from "preact/hooks";

type Texts = Readonly<Record<string, string>>;

export interface Drafts {
  readonly texts: Texts;
  edit(name: string, text: string): void;
  /** Brings back the example, and puts the edit on the shelf. */
  reset(name: string): void;
  canRestore(name: string): boolean;
  /** Takes the last edit off the shelf. The present one goes under the others. */
  restore(name: string): void;
}

/** A browser may refuse storage, or have no room. What it would not take then lasts as long as the page. */
const refused = new Map<string, string | null>();

function read(key: string): string | null {
  try {
    return refused.has(key) ? (refused.get(key) ?? null) : localStorage.getItem(key);
  } catch {
    return null;
  }
}

function write(key: string, text: string | null): void {
  try {
    if (text === null) localStorage.removeItem(key);
    else localStorage.setItem(key, text);
    refused.delete(key);
  } catch {
    refused.set(key, text);
  }
}

const draftKey = (name: string): string => `tensorkiln playground: ${name}`;
const shelfKey = (name: string): string => `tensorkiln playground shelf: ${name}`;
const shelfOf = (name: string): string[] => JSON.parse(read(shelfKey(name)) ?? "[]");

export function useDrafts(examples: Texts): Drafts {
  const readAll = (): Texts =>
    Object.fromEntries(Object.entries(examples).map(([name, text]) => [name, read(draftKey(name)) ?? text]));
  const [texts, setTexts] = useState(readAll);
  useLayoutEffect(() => {
    const follow = (): void => setTexts(readAll());
    addEventListener("storage", follow);
    return () => removeEventListener("storage", follow);
  }, []);

  const editsOf = (name: string): string[] => [read(draftKey(name)) ?? []].flat();
  const edit = (name: string, text: string): void => {
    write(draftKey(name), text === examples[name] ? null : text);
    setTexts(readAll());
  };
  const replace = (name: string, text: string, shelf: readonly string[]): void => {
    write(shelfKey(name), JSON.stringify([...new Set(shelf)]));
    edit(name, text);
  };
  return {
    texts,
    edit,
    reset: (name) => replace(name, examples[name], [...shelfOf(name), ...editsOf(name)]),
    canRestore: (name) => shelfOf(name).length > 0,
    restore(name): void {
      const shelf = shelfOf(name);
      replace(name, shelf.pop() ?? texts[name], [...editsOf(name), ...shelf]);
    },
  };
}
