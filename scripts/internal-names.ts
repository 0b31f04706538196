/** The properties that the browser build may give shorter names, because nothing ever spells them out. */

import { type ESTree, parseSync, Visitor } from "vite";

/** The compiler's later stages, and the runtime. Their records are never saved, printed by key, or made from a user's text. */
const CLOSED_RECORDS = /^src\/(backends|compile|image|kernel|lower|optimize|runtime|schedule|ssa|variants)\//;
/** No instance of these folders' classes reaches a user. */
const CLOSED_CLASSES = new RegExp(`${CLOSED_RECORDS.source}|^src/(graph|onnx|ops|transforms|program/compiling)/`);

/** `sources` has the text of each file in the build, by its path. */
export function internalNames(sources: ReadonlyMap<string, string>, outside: ReadonlySet<string>): string[] {
  const [internal, spelled] = [new Set<string>(), new Set(outside)];
  for (const [path, code] of sources) {
    const noteIf =
      (closed: RegExp) =>
      ({ key }: { key: ESTree.PropertyKey }): void => {
        if (key.type === "Identifier") (closed.test(path) ? internal : spelled).add(key.name);
      };
    const [field, member] = [noteIf(CLOSED_RECORDS), noteIf(CLOSED_CLASSES)];
    const { program, module } = parseSync(path, code);
    // A module's namespace object has these as properties.
    for (const { exportName } of module.staticExports.flatMap(({ entries }) => entries))
      spelled.add(`${exportName.name}`);
    new Visitor({
      MethodDefinition: member,
      PropertyDefinition: member,
      TSMethodSignature: field,
      TSPropertySignature: field,
      ObjectExpression({ properties }) {
        if (CLOSED_RECORDS.test(path)) return;
        for (const property of properties) if (property.type === "Property") field(property);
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
