/** What the browser build knows ahead, such as that WebGPU has no matrix units. It drops the code that cannot be reached then. */

import { type ESTree, parseSync, Visitor } from "vite";
import { applyEdits, type Edit } from "./edits.ts";

/** For esbuild's `define`. No other property in the source may have one of these names. */
export const BROWSER_CONSTANTS: Readonly<Record<string, string>> = {
  accumulatesDots: "false",
  advanceElsewhere: "undefined",
  anticipate: "undefined",
  clockBits: "0",
  clocked: "false",
  cubeFaces: "false",
  discard: "undefined",
  dotsOctets: "false",
  enterElsewhere: "undefined",
  floatAtomics: "false",
  guardsBuffers: "false",
  hasOwnThread: "false",
  loadsHalves: "false",
  matrixUnits: "undefined",
  onPacking: "undefined",
  partialNarrowAccess: "true",
  prefetches: "false",
  quadsAreSigned: "false",
  quadSumBits: "0",
  waits: "true",
  wantsBackup: "false",
};

const isConstant = (key: ESTree.Node): key is ESTree.IdentifierName =>
  key.type === "Identifier" && Object.hasOwn(BROWSER_CONSTANTS, key.name);

/** `define` replaces only global variables, so this makes one of each read: `x.name` becomes `name`, and no pattern binds it. */
export function withGlobalConstants(path: string, code: string): string {
  const edits: Edit[] = [];
  new Visitor({
    MemberExpression({ computed, property, start, end }) {
      if (!computed && isConstant(property)) edits.push({ start, end, text: property.name });
    },
    ObjectPattern({ properties }) {
      for (const each of properties) {
        const comma = Number(code[each.end] === ",");
        if (each.type === "Property" && isConstant(each.key))
          edits.push({ start: each.start, end: each.end + comma, text: "" });
      }
    },
  }).visit(parseSync(path, code).program);
  return applyEdits(code, edits);
}

/** The argument of each function that is for the compiler's own developers. */
const REMARKS: Readonly<Record<string, number>> = { invariant: 1, present: 1, rule: 0 };

/** An internal error then has only its stack. The same model gives the whole message in Node. */
export function withoutRemarks(path: string, code: string): string {
  const edits: Edit[] = [];
  const CallExpression = ({ callee, arguments: args }: ESTree.CallExpression): void => {
    const remark = callee.type === "Identifier" && Object.hasOwn(REMARKS, callee.name) && args[REMARKS[callee.name]];
    if (remark && /Literal$/.test(remark.type)) edits.push({ start: remark.start, end: remark.end, text: '""' });
  };
  new Visitor({ CallExpression }).visit(parseSync(path, code).program);
  return applyEdits(code, edits);
}
