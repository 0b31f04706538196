/** What the programs on one GPU share: its buffers, weights, pipelines and recorded commands. */

import * as sz from "../../graph/size.ts";
import type { Grid } from "../../lower/gpu/context.ts";
import { gridsOf, type LoweredShader, lowerShader } from "../../lower/gpu/shader.ts";
import type { Launch } from "../../schedule/plan.ts";
import { KEPT_BYTES, Ledger, type SpareMemory } from "../ledger.ts";
import type { Pacer } from "../pacing/pacer.ts";
import { Recent } from "../recent.ts";
import { Residents } from "../residents.ts";
import type { Gpu, Pipeline, Recording } from "./gpu.ts";
import { type Lease, Pool } from "./pool.ts";

export interface LoadedShader extends Omit<LoweredShader, "shader"> {
  /** No other pipeline of the GPU ever has it. */
  readonly id: number;
  readonly pipeline: Pipeline;
}

/** One of a launch's grids, and its pipeline, which is compiled when it is first wanted. */
export interface Option {
  readonly grid: Grid;
  shader(clocked: boolean): LoadedShader;
}

/** Several large models' worth of each. */
const [MAX_PIPELINES, MAX_RECORDINGS] = [2048, 512];

export class Machine implements SpareMemory {
  readonly gpu: Gpu;
  readonly pool: Pool;
  readonly pacer: Pacer;
  readonly ledger: Ledger;
  readonly residents: Residents<Lease> = new Residents();
  /** By the ids of all that they name, so one whose buffer or pipeline is gone is never found again. */
  readonly recordings: Recent<Recording> = new Recent(MAX_RECORDINGS, (recording) => recording.free());
  /** How many pipelines have been compiled. */
  compilations = 0;
  /** One that is evicted has not been used for more dispatches than ever wait to be submitted. */
  private readonly shaders: Recent<LoadedShader> = new Recent(MAX_PIPELINES, ({ pipeline }) => pipeline.free());
  private readonly watchesLoops: boolean;
  private programs = 0;

  constructor(gpu: Gpu, watchesLoops: boolean, pacer: Pacer) {
    this.watchesLoops = watchesLoops;
    this.gpu = gpu;
    this.pacer = pacer;
    this.pool = new Pool(gpu, () => this.ledger.noteSpare());
    // Neither API promises how much memory a program will get.
    this.ledger = new Ledger(this, Infinity, pacer.clock);
  }

  get spareBytes(): number {
    return this.pool.idleBytes;
  }

  trim(): void {
    this.pool.trim();
  }

  /** The ways to run a launch, the best first. */
  optionsFor({ key, kernel }: Launch): Option[] {
    const { gpu, shaders, watchesLoops } = this;
    return gridsOf(kernel, gpu.target).map((grid, number) => {
      // It is as long as the kernel's text, so a dispatch should neither spell it nor hash it again.
      const plain = `${key} of ${sz.keyOf(kernel.store.buffer.length)} ${number}`;
      const load = (clocked: boolean): LoadedShader => {
        const name = clocked ? `${plain} clocked` : plain;
        const known = shaders.get(name);
        if (known) return known;
        const { shader, ...lowered } = lowerShader(kernel, grid, gpu.target, { clocked, watchesLoops });
        return shaders.add(name, { ...lowered, pipeline: gpu.compile(shader), id: this.compilations++ });
      };
      return { grid, shader: load };
    });
  }

  programOpened(): void {
    this.programs++;
  }

  programClosed(): void {
    if (--this.programs === 0 || this.spareBytes > KEPT_BYTES) this.pool.freeIdle();
  }
}
