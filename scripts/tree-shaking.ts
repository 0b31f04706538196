/** What a bundler cannot see for itself is unused: variables that a call makes, and methods. */

import { type ESTree, parseSync, Visitor } from "vite";
import { applyEdits } from "./edits.ts";

/** Evaluating these runs no code, as every bundler knows. */
const INERT: readonly string[] = [
  "Literal",
  "Identifier",
  "ArrowFunctionExpression",
  "FunctionExpression",
  "ClassExpression",
];

/** esbuild writes `export * as x` as an empty object, and a statement that fills it. This makes one initialiser of the two. */
const withWholeNamespaces = (code: string): string =>
  code.replace(/([\w$]+)=\{\};([\w$]+)\(\1,(\{[^{}]*\})\);/g, "$1=($1=>($2($1,$3),$1))({});");

/**
 * Marks the initialiser of each top-level variable as pure, so that a user's bundler drops it if the variable is unused.
 * It must otherwise keep `const step = lift(…)` and all that it leads to. So what a file does for its effect must be a
 * statement. This takes minified code, since minifying drops the marks.
 */
export function markPure(minified: string): string {
  const code = withWholeNamespaces(minified);
  const initialisers = parseSync("chunk.js", code)
    .program.body.flatMap((statement) => (statement.type === "VariableDeclaration" ? statement.declarations : []))
    .flatMap(({ init }) => (init && !INERT.includes(init.type) ? init : []));
  return applyEdits(
    code,
    initialisers.map(({ start, end }) => ({ start, end, text: `/*@__PURE__*/(()=>(${code.slice(start, end)}))()` })),
  );
}

interface Method extends ESTree.Span {
  readonly name: string;
}

/** Of classes, in order. */
function methodsIn(path: string, code: string): Method[] {
  const methods: Method[] = [];
  const MethodDefinition = ({ kind, computed, key, start, end }: ESTree.MethodDefinition): void => {
    if (kind === "method" && !computed && key.type === "Identifier") methods.push({ name: key.name, start, end });
  };
  new Visitor({ MethodDefinition }).visit(parseSync(path, code).program);
  return methods;
}

/**
 * The methods whose name is nowhere in the chunks, even in a string, but in methods of that same name. Only code from
 * outside could call them.
 */
export function unmentionedMethods(chunks: readonly string[]): string[] {
  const [defined, mentioned] = [new Set<string>(), new Set<string>()];
  for (const code of chunks) {
    const methods = methodsIn("chunk.js", code);
    for (const { name } of methods) defined.add(name);
    for (const { 0: word, index } of code.matchAll(/[\w$]+/g)) {
      if (mentioned.has(word)) continue;
      if (!methods.some(({ name, start, end }) => name === word && start <= index && index < end)) mentioned.add(word);
    }
  }
  return [...defined].filter((name) => !mentioned.has(name));
}

export function withoutMethods(path: string, code: string, names: readonly string[]): string {
  if (!names.some((name) => code.includes(name))) return code;
  const dropped = methodsIn(path, code).filter(({ name }) => names.includes(name));
  return applyEdits(
    code,
    dropped.map(({ start, end }) => ({ start, end, text: "" })),
  );
}
