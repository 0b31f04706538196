/** The threads that share one row of a reduction or a scan, and how they combine their values. */

import { type DType, isFloat } from "../../graph/dtype.ts";
import type { Combiner } from "../../graph/primitives.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import type { Axis } from "../../kernel/kernel.ts";
import { nominal, nominalPoints, nominalStride, pointsOf } from "../../kernel/strides.ts";
import type { GpuTarget } from "../../ssa/shader.ts";
import type { ScalarType, Value } from "../../ssa/ssa.ts";
import { binary } from "../arithmetic.ts";
import { isNan } from "../math/strict.ts";
import { fullWorkgroup, type Grid, type ShaderContext } from "./context.ts";
import { fromWords, readWords, toWords, wordsIn, writeWords } from "./memory.ts";

/** A workgroup is `teams` teams of `size` threads. Neighbouring threads should touch neighbouring memory. */
export interface Formation {
  readonly size: number;
  readonly teams: number;
  /** Whether neighbouring threads are in different teams, as for the sums of a matrix's columns. */
  readonly interleaved: boolean;
}

/** The threads of the widest common subgroup. */
const WAVE = 64;
/** Combining costs a few barriers, so each member should first take in about this many elements alone. */
export const ELEMENTS_PER_MEMBER = 4;
/** A row this short is one thread's. */
const MAX_SOLO_LENGTH = 16;
/** This many rows fill a large GPU with one thread each. */
const MANY_ROWS = 32768;
/** Interleaved teams read this many words at a time, which is a line of the cache. */
const LINE_WORDS = 32;

const powerOfTwoBelow = (n: number): number => 2 ** Math.floor(Math.log2(Math.max(n, 1)));

/** For rows of `length` elements, which `offset` walks fastest along `inner`. */
export function chooseFormation(
  rows: readonly Axis[],
  inner: Axis,
  length: Size,
  offset: Size,
  target: GpuTarget,
): Formation {
  const threads = fullWorkgroup(target);
  const acrossStride = rows.length > 0 ? nominalStride(offset, rows[rows.length - 1]) : 0;
  const interleaved = acrossStride > 0 && acrossStride <= nominalStride(offset, inner);
  if (sz.interval(length)[1] <= MAX_SOLO_LENGTH || (interleaved && nominalPoints(rows) >= MANY_ROWS)) {
    return { size: 1, teams: WAVE, interleaved };
  }
  const wanted = powerOfTwoBelow(
    Math.max(nominal(length) / ELEMENTS_PER_MEMBER, typeof length === "number" ? 1 : WAVE),
  );
  const teams = interleaved
    ? Math.min(LINE_WORDS, powerOfTwoBelow(nominalPoints(rows)))
    : Math.max(1, WAVE / 2 / wanted);
  return { size: Math.min(wanted, threads / teams), teams, interleaved };
}

/** A team for each point of `rows`, unless `work` is 0. `lower` runs with all threads present, so it may use barriers. */
export function teamGrid(
  formation: Formation,
  rows: readonly Axis[],
  work: Size,
  counts: readonly Size[],
  lower: (c: ShaderContext, team: Team) => void,
): Grid {
  const { size, teams } = formation;
  const count = pointsOf(rows);
  return {
    threads: size * teams,
    groups: sz.mul(sz.ceilDiv(count, teams), sz.min(work, 1)),
    counts: [count, work, ...counts],
    lower(c, group): void {
      const team = new Team(c, formation, group, c.size(count));
      c.atPoint(rows, team.row, () => lower(c, team));
    },
  };
}

/** A workgroup may have 64 narrow subgroups, whose sums would drift if they were added in one chain. */
const SUBGROUPS_IN_BLOCK = 8;

export class Team {
  readonly size: number;
  /** This thread's place in the team. */
  readonly member: Value;
  /** A team beyond the last row repeats that row, since it must meet the barriers. It is not `isReal`. */
  readonly row: Value;
  readonly isReal: Value;
  private readonly c: ShaderContext;
  private readonly formation: Formation;

  constructor(c: ShaderContext, formation: Formation, group: Value, rows: Value) {
    const { b } = c;
    const { size, teams, interleaved } = formation;
    const thread = c.builtin("thread");
    const split = (period: number): Value[] => [b.and(thread, period - 1), b.ushr(thread, Math.log2(period))];
    const [team, member] = interleaved || size === 1 ? split(teams) : split(size).reverse();
    const row = teams === 1 ? group : b.fma(group, teams, team);
    this.c = c;
    this.formation = formation;
    this.size = size;
    this.member = size === 1 ? b.word(0) : member;
    this.row = b.min(row, b.sub(rows, 1));
    this.isReal = b.lt(row, rows);
  }

  /** Gives every member the combination of all members' values. */
  reduce(fn: Combiner, dtype: DType, x: Value): Value {
    const { c, member } = this;
    if (this.size === 1) return x;
    const combine = (a: Value, b: Value): Value => binary(c.b, fn, a, b, dtype);
    const partial = this.formation.teams === 1 ? reduceSubgroup(c, fn, dtype, x) : undefined;
    if (partial) return this.joinSubgroups(partial, combine);
    this.post(x);
    for (let distance = this.size / 2; distance >= 1; distance /= 2) {
      c.barrier();
      c.where(c.b.lt(member, distance), () =>
        this.post(combine(this.peek(member, x.type), this.peek(c.b.add(member, distance), x.type))),
      );
    }
    return this.collect(c.b.word(0), x.type);
  }

  /** Gives each member the combination of the values up to its own, and that of all. */
  scan(fn: Combiner, dtype: DType, x: Value): [own: Value, all: Value] {
    const { b } = this.c;
    let running = x;
    for (let distance = 1; distance < this.size; distance *= 2) {
      this.post(running);
      const earlier = this.collect(b.max(b.sub(this.member, distance), 0), x.type);
      running = b.select(b.lt(this.member, distance), running, binary(b, fn, earlier, running, dtype));
    }
    if (this.size === 1) return [x, x];
    this.post(running);
    return [running, this.collect(b.word(this.size - 1), x.type)];
  }

  private joinSubgroups(partial: Value, combine: (a: Value, b: Value) => Value): Value {
    const { c } = this;
    const { b } = c;
    const of = (subgroup: Value): Value => fromWords(b, readWords(b, "shared", subgroup, 1), partial.type);
    c.share(this.size);
    c.where(c.builtin("elected"), () => writeWords(b, "shared", c.builtin("subgroup"), toWords(b, partial)));
    c.barrier();
    const count = c.builtin("subgroupCount");
    const fold = (first: Value, end: Value, step: number, term: (position: Value) => Value): Value =>
      b.for(b.add(first, step), end, step, [term(first)], (i, [sum]) => [combine(sum, term(i))])[0];
    const total = fold(b.word(0), count, SUBGROUPS_IN_BLOCK, (first) =>
      fold(first, b.min(b.add(first, SUBGROUPS_IN_BLOCK), count), 1, of),
    );
    c.barrier();
    return total;
  }

  /** Each thread has a slot in shared memory for the team to read. */
  private post(x: Value): void {
    const { b } = this.c;
    this.c.share(this.size * this.formation.teams * wordsIn(x.type));
    writeWords(b, "shared", b.mul(this.c.builtin("thread"), wordsIn(x.type)), toWords(b, x));
  }

  private peek(member: Value, type: ScalarType): Value {
    const { b } = this.c;
    const { teams, interleaved } = this.formation;
    const thread = b.fma(b.sub(member, this.member), interleaved ? teams : 1, this.c.builtin("thread"));
    return fromWords(b, readWords(b, "shared", b.mul(thread, wordsIn(type)), wordsIn(type)), type);
  }

  /** What a member has just posted. The slots are free again afterward. */
  private collect(member: Value, type: ScalarType): Value {
    this.c.barrier();
    const value = this.peek(member, type);
    this.c.barrier();
    return value;
  }
}

/** The combination over this thread's subgroup, where one instruction gives it. */
function reduceSubgroup(c: ShaderContext, fn: Combiner, dtype: DType, x: Value): Value | undefined {
  const { b } = c;
  if (!c.target.subgroups || fn === "mul" || (x.type !== "f32" && x.type !== "i32")) return undefined;
  const reduce = (y: Value): Value => b.intrinsic({ name: "subgroupReduce", fn }, [y], [y.type])[0];
  if (fn === "add" || !isFloat(dtype)) return fn !== "add" && dtype === "uint32" ? undefined : reduce(x);
  // With their magnitudes flipped where negative, floats are ordered as integers, and a NaN can be made to win.
  const flip = (bits: Value): Value => b.xor(bits, b.ushr(b.shr(bits, 31), 1));
  const key = b.select(isNan(b, x), fn === "max" ? 2 ** 31 - 1 : -(2 ** 31), flip(b.bitcast(x, "i32")));
  return b.bitcast(flip(reduce(key)), "f32");
}
