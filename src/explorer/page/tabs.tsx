/** A row of tabs that is one stop for the Tab key, with the arrows moving inside it. */

import type { JSX } from "preact";

interface TabsProps<Name extends string> {
  readonly label: string;
  readonly names: readonly Name[];
  readonly current: Name;
  choose(name: NoInfer<Name>): void;
}

export function Tabs<Name extends string>({ label, names, current, choose }: TabsProps<Name>): JSX.Element {
  const onKeyDown = ({ key, currentTarget }: KeyboardEvent): void => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step === undefined) return;
    const next = (names.indexOf(current) + step + names.length) % names.length;
    choose(names[next]);
    ((currentTarget as HTMLElement).children[next] as HTMLElement).focus();
  };
  return (
    <div class="tabs" role="tablist" aria-label={label} onKeyDown={onKeyDown}>
      {names.map((name) => (
        <button
          key={name}
          type="button"
          role="tab"
          aria-selected={name === current}
          tabIndex={name === current ? 0 : -1}
          onClick={() => choose(name)}
        >
          {name}
        </button>
      ))}
    </div>
  );
}
