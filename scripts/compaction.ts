/** Rewrites of a chunk that the minifiers leave out, each of which makes the browser build smaller once it is compressed. */

import { type ESTree, parseSync, Visitor } from "vite";
import { applyEdits, type Edit } from "./edits.ts";

const programOf = (code: string): ESTree.Program => parseSync("chunk.js", code).program;

const isPlain = (element: { type: string } | null): boolean =>
  element !== null && !["RestElement", "AssignmentPattern", "SpreadElement"].includes(element.type);

/** `let [a, b] = [x, y]` becomes `let a = x, b = y`, which a minifier can inline. */
export function withoutPairs(code: string): string {
  const textOf = (node: ESTree.Span | null): string => code.slice(node?.start, node?.end);
  const edits: Edit[] = [];
  const VariableDeclarator = ({ id, init, start, end }: ESTree.VariableDeclarator): void => {
    if (id.type !== "ArrayPattern" || init?.type !== "ArrayExpression") return;
    if (id.elements.length !== init.elements.length || ![...id.elements, ...init.elements].every(isPlain)) return;
    const text = id.elements.map((name, i) => ` ${textOf(name)}=${textOf(init.elements[i])}`).join();
    edits.push({ start, end, text });
  };
  new Visitor({ VariableDeclarator }).visit(programOf(code));
  return applyEdits(code, edits);
}

/** A public field with no initialiser is there for its type. The first assignment makes it anyway. */
export function withoutBareFields(code: string): string {
  const edits: Edit[] = [];
  const PropertyDefinition = ({ key, value, start, end }: ESTree.PropertyDefinition): void => {
    if (!value && key.type === "Identifier") edits.push({ start, end, text: "" });
  };
  new Visitor({ PropertyDefinition }).visit(programOf(code));
  return applyEdits(code, edits);
}

/** Spells top-level functions as arrows, as the rest are, but for those that a statement above them might call. */
export function withArrows(code: string): string {
  const { body } = programOf(code);
  const textOf = ({ start, end }: ESTree.Span): string => code.slice(start, end);
  const declared = new Map<string, ESTree.Span>();
  const inert = new Set<ESTree.Span>();
  const parts = body.flatMap((node): ESTree.Node[] =>
    node.type === "VariableDeclaration" ? node.declarations : [node],
  );
  for (const node of parts) {
    if (!("id" in node) || node.id?.type !== "Identifier") continue;
    declared.set(node.id.name, node);
    if (node.type === "FunctionDeclaration" || ("init" in node && node.init?.type === "ArrowFunctionExpression"))
      inert.add(node);
  }

  const reached = new Set<ESTree.Span>();
  const reach = (node: ESTree.Span | undefined): void => {
    if (!node || reached.has(node)) return;
    reached.add(node);
    for (const word of textOf(node).match(/(?<![\w$]|[^.]\.)[\w$]+/g) ?? []) reach(declared.get(word));
  };
  const edits: Edit[] = [];
  for (const node of parts) {
    if (!inert.has(node)) reach(node);
    if (node.type !== "FunctionDeclaration" || !node.id || !node.body || node.generator) continue;
    if (reached.has(node) || /\b(this|arguments)\b/.test(textOf(node))) continue;
    const head = `${node.async ? "async" : ""}${code.slice(node.id.end, node.body.start)}`;
    edits.push({ start: node.start, end: node.end, text: `var ${node.id.name}=${head}=>${textOf(node.body)};` });
  }
  return applyEdits(code, edits);
}

/** esbuild declares a chunk's constants with `var`, which hides them from a minifier. This writes each number where it is used. */
export function withNumbersInline(code: string): string {
  const program = programOf(code);
  const numbers = new Map<string, string>();
  for (const { id, init } of program.body.flatMap((node) =>
    node.type === "VariableDeclaration" ? node.declarations : [],
  )) {
    const text = init && code.slice(init.start, init.end);
    if (id.type === "Identifier" && text && /^-?\d[-+*\d.e]*$/.test(text)) numbers.set(id.name, text);
  }
  const edits: Edit[] = [];
  /** Where an identifier is no read of a variable. esbuild gives no local variable the name of a top-level one. */
  const others = new Set<number>();
  const noteKey = ({ key, computed }: { key: ESTree.Span; computed: boolean }): void =>
    void (computed || others.add(key.start));
  const noteWrite = (target: ESTree.Node): void => void (target.type === "Identifier" && numbers.delete(target.name));
  new Visitor({
    AssignmentExpression: ({ left }) =>
      (left.type === "ArrayPattern" ? left.elements : [left]).forEach((each) => void (each && noteWrite(each))),
    UpdateExpression: ({ argument }) => noteWrite(argument),
    MemberExpression: ({ property, computed }) => noteKey({ key: property, computed }),
    MethodDefinition: noteKey,
    PropertyDefinition: noteKey,
    Property: noteKey,
    VariableDeclarator: ({ id }) => void others.add(id.start),
    ImportSpecifier: ({ imported }) => void others.add(imported.start),
    ExportSpecifier: ({ local, exported }) => void others.add(local.start).add(exported.start),
  }).visit(program);
  const Identifier = ({ name, start, end }: ESTree.Span & { name: string }): void => {
    if (numbers.has(name) && !others.has(start)) edits.push({ start, end, text: `(${numbers.get(name)})` });
  };
  new Visitor({ Identifier }).visit(program);
  return applyEdits(code, edits);
}
