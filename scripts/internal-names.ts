/** The properties that the browser build may give shorter names, because nothing ever spells them out. */

import { type ESTree, parseSync, Visitor } from "vite";

/** Their records are saved, or printed by key, or belong to a library. */
const OPEN = /^(?!src\/)|^src\/(formats|ort|tensor\/traced)\/|^src\/graph\/(primitives|routines|source)\.ts$/;
/** The compiler's later stages, and the runtime. They have no table whose keys come from a model or a user. */
const WITHOUT_TABLES = /^src\/(backends|compile|image|kernel|lower|optimize|runtime|schedule|ssa|variants)\//;

/** `sources` has the text of each file in the build, by its path. */
export function internalNames(sources: ReadonlyMap<string, string>, outside: ReadonlySet<string>): string[] {
  const [internal, spelled] = [new Set<string>(), new Set(outside)];
  for (const [path, code] of sources) {
    const noteIn =
      (names: Set<string>) =>
      ({ key }: { key: ESTree.PropertyKey }): void => {
        if (key.type === "Identifier") names.add(key.name);
      };
    const member = noteIn(OPEN.test(path) ? spelled : internal);
    const { program, module } = parseSync(path, code);
    // A module's namespace object has these as properties.
    for (const { exportName } of module.staticExports.flatMap(({ entries }) => entries))
      spelled.add(`${exportName.name}`);
    // A table is an object outside every function.
    let depth = 0;
    const [enter, exit] = [(): void => void depth++, (): void => void depth--];
    new Visitor({
      ArrowFunctionExpression: enter,
      "ArrowFunctionExpression:exit": exit,
      FunctionDeclaration: enter,
      "FunctionDeclaration:exit": exit,
      FunctionExpression: enter,
      "FunctionExpression:exit": exit,
      MethodDefinition: member,
      PropertyDefinition: member,
      TSMethodSignature: member,
      TSPropertySignature: member,
      ObjectExpression({ properties }) {
        if (!OPEN.test(path) && (depth > 0 || WITHOUT_TABLES.test(path))) return;
        for (const property of properties) if (property.type === "Property") noteIn(spelled)(property);
      },
      Literal({ value }) {
        if (typeof value === "string") spelled.add(value);
      },
      // A template of several lines is a worker's program, or a shader.
      TemplateElement({ value: { raw } }) {
        if (raw.includes("\n")) for (const word of raw.match(/\w+/g) ?? []) spelled.add(word);
      },
    }).visit(program);
  }
  return [...internal].filter((name) => !spelled.has(name));
}
