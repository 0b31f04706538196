/** What the programs on one GPU share: its buffers, weights, pipelines and recorded commands. */

import type { GpuGrid } from "../../image/image.ts";
import { KEPT_BYTES, Ledger, type SpareMemory } from "../ledger.ts";
import type { Pacer } from "../pacing/pacer.ts";
import { Recent } from "../recent.ts";
import { WeightCache } from "../weight-cache.ts";
import type { Gpu, Pipeline, Recording } from "./gpu.ts";
import { type Lease, Pool } from "./pool.ts";

export interface LoadedShader {
  /** No other pipeline of the GPU ever has it. */
  readonly id: number;
  readonly pipeline: Pipeline;
  readonly writable: readonly boolean[];
}

/** Several large models' worth of each. */
const [MAX_PIPELINES, MAX_RECORDINGS] = [2048, 512];

export class Machine implements SpareMemory {
  readonly gpu: Gpu;
  readonly pool: Pool;
  readonly pacer: Pacer;
  readonly ledger: Ledger;
  readonly weightCache: WeightCache<Lease> = new WeightCache();
  /** By the ids of all that they name, so one whose buffer or pipeline is gone is never found again. */
  readonly recordings: Recent<Recording> = new Recent(MAX_RECORDINGS, (recording) => recording.free());
  /** How many pipelines have been compiled. */
  compilations = 0;
  /** One that is evicted has not been used for more dispatches than ever wait to be submitted. */
  private readonly shaders: Recent<LoadedShader> = new Recent(MAX_PIPELINES, ({ pipeline }) => pipeline.free());
  private programs = 0;

  constructor(gpu: Gpu, pacer: Pacer) {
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

  /** The driver compiles a pipeline when it is first wanted, since most grids of a kernel never are. */
  shaderFor({ key, shader }: GpuGrid): LoadedShader {
    const { gpu, shaders } = this;
    const { writable } = shader;
    return shaders.get(key) ?? shaders.add(key, { pipeline: gpu.compile(shader), writable, id: this.compilations++ });
  }

  programOpened(): void {
    this.programs++;
  }

  programClosed(): void {
    if (--this.programs === 0 || this.spareBytes > KEPT_BYTES) this.pool.freeIdle();
  }
}
