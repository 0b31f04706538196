/**
 * A *quad* is a vector of four words. This turns the index of a word into a place in an array of quads. A driver cannot
 * move a term of a sum through the shift, so terms that are multiples of four are added after it. The accesses of an
 * unrolled loop then differ only in constant offsets.
 */

import { constantOf, type Opcode, type Value } from "../../ssa/ssa.ts";
import type { Code } from "./code.ts";
import type { Id } from "./module.ts";

/** A number of quads, times the factor if there is one. */
interface Term {
  readonly quads: number;
  readonly factor?: Value;
}

const operandsIf = (opcode: Opcode, { definition }: Value): readonly Value[] =>
  definition?.kind === "operation" && definition.opcode === opcode ? definition.operands : [];

/** A product that was hoisted out of the block at `depth` is left whole, or each trip would compute it again. */
function asTerm(value: Value, depth: number): Term | undefined {
  const [factor, words = value] = value.depth === depth ? operandsIf("mul", value) : [];
  const quads = Number(constantOf(words)) / 4;
  return Number.isInteger(quads) ? { quads, factor } : undefined;
}

function split(index: Value, depth: number): { rest: Value; terms: Term[] } {
  const addends = operandsIf("add", index);
  for (const [i, addend] of addends.entries()) {
    const term = asTerm(addend, depth);
    if (term === undefined) continue;
    const { rest, terms } = split(addends[1 - i], depth);
    return { rest, terms: [...terms, term] };
  }
  return { rest: index, terms: [] };
}

/** The quad that holds the word, and with `toWord` the word's place in it too. */
export function quadPath({ b, types, id }: Code, index: Value, toWord: boolean): Id[] {
  const apply = (opcode: string, x: Id, y: Id): Id => b.add(opcode, types.scalar("i32"), x, y);
  const { rest, terms } = split(index, index.depth);
  const quad = terms
    .map(({ quads, factor }) => (factor ? apply("OpIMul", id(factor), types.word(quads)) : types.word(quads)))
    .reduce((sum, term) => apply("OpIAdd", sum, term), apply("OpShiftRightArithmetic", id(rest), types.word(2)));
  return toWord ? [quad, apply("OpBitwiseAnd", id(rest), types.word(3))] : [quad];
}
