/** The user's edits of each example, which outlive the page. */

import { useState } from "preact/hooks";

type Texts = Readonly<Record<string, string>>;

/** A browser may refuse storage, or have no room. The edits then last as long as the page. */
function stored<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

const keyOf = (name: string): string => `tensorkiln playground: ${name}`;

export function useDrafts(examples: Texts): [Texts, (name: string, text: string) => void] {
  const [drafts, setDrafts] = useState<Texts>(() =>
    Object.fromEntries(
      Object.entries(examples).map(([name, text]) => [name, stored((storage) => storage.getItem(keyOf(name))) ?? text]),
    ),
  );
  const save = (name: string, text: string): void => {
    setDrafts((before) => ({ ...before, [name]: text }));
    stored((storage) =>
      text === examples[name] ? storage.removeItem(keyOf(name)) : storage.setItem(keyOf(name), text),
    );
  };
  return [drafts, save];
}
