/** The driver interface over a WebGPU device. */

import type { ShaderCode } from "../../image/image.ts";
import type { GpuFeatures, ShaderLanguage } from "../../image/target.ts";
import { roundUp } from "../alignment.ts";
import {
  type Command,
  type Dispatch,
  type Gpu,
  type GpuBuffer,
  type Pipeline,
  type Readback,
  type Recording,
  SUBMISSION_WORK,
} from "../gpu/gpu.ts";
import { Queue } from "./queue.ts";

/** The specification's flags, which are globals only in a browser. */
const USAGE = { mapRead: 1, copyFrom: 4, copyTo: 8, uniform: 64, storage: 128, timestamps: 512 } as const;
const COMPUTE_STAGE = 4;
const MAP_READ = 1;

/** Of a uniform binding, and of resolved timestamps. */
const OFFSET_ALIGNMENT = 256;

interface WebBuffer extends GpuBuffer {
  readonly handle: GPUBuffer;
}

interface WebPipeline extends Pipeline {
  readonly layout: GPUBindGroupLayout;
  readonly uniformBytes: number;
  readonly compiled: Promise<void>;
  /** Absent until it has been compiled. */
  handle?: GPUComputePipeline;
}

/** A dispatch with its buffers and parameters bound. */
interface BoundDispatch extends Dispatch {
  readonly pipeline: WebPipeline;
  readonly bindings: GPUBindGroup;
}

/** WebGPU finds for itself which commands depend on which, so it needs no barriers. */
type Step = BoundDispatch | Exclude<Command, { kind: "dispatch" | "barrier" }>;

const handleOf = (buffer: GpuBuffer): GPUBuffer => (buffer as WebBuffer).handle;
const isDispatch = (step: Step): step is BoundDispatch => step.kind === "dispatch";

/** What the steps must wait for, if anything. */
function compilation(steps: readonly Step[]): Promise<unknown> | undefined {
  const pending = steps.flatMap((step) => (isDispatch(step) && !step.pipeline.handle ? step.pipeline.compiled : []));
  return pending.length > 0 ? Promise.all(pending) : undefined;
}

/** Consecutive dispatches share a pass. */
function encode(encoder: GPUCommandEncoder, steps: readonly Step[], options?: GPUComputePassDescriptor): void {
  let pass: GPUComputePassEncoder | undefined;
  for (const step of steps) {
    if (isDispatch(step)) {
      pass ??= encoder.beginComputePass(options);
      pass.setPipeline(step.pipeline.handle as GPUComputePipeline);
      pass.setBindGroup(0, step.bindings);
      pass.dispatchWorkgroups(...step.groups);
      continue;
    }
    pass?.end();
    pass = undefined;
    if (step.kind === "clear") encoder.clearBuffer(handleOf(step.buffer));
    else encoder.copyBufferToBuffer(handleOf(step.from), 0, handleOf(step.to), 0, step.bytes);
  }
  pass?.end();
}

export class WebGpu implements Gpu {
  readonly name: string = "webgpu";
  description: string;
  readonly maxBufferBytes: number;
  /** WebGPU does not tell the kind of GPU. */
  readonly submissionWork: number = SUBMISSION_WORK.integrated;
  features: GpuFeatures;
  readonly language: ShaderLanguage = { name: "wgsl" };
  private readonly device: GPUDevice;
  private readonly queue: Queue;

  constructor(device: GPUDevice, description: string, features: GpuFeatures) {
    this.device = device;
    this.description = description;
    this.features = features;
    this.maxBufferBytes = device.limits.maxStorageBufferBindingSize;
    this.queue = new Queue(device);
  }

  get closed(): boolean {
    return this.queue.failure !== undefined;
  }

  allocate(bytes: number, usage: number = USAGE.storage | USAGE.copyFrom | USAGE.copyTo): WebBuffer {
    const handle = this.device.createBuffer({ size: bytes, usage });
    return { bytes, handle, free: () => this.queue.add(() => handle.destroy()) };
  }

  /** A scope of its own keeps a refusal from the queue, which would close the device. */
  async accepts({ code }: ShaderCode): Promise<boolean> {
    const { device } = this;
    device.pushErrorScope("validation");
    const compute = { module: device.createShaderModule({ code: code as string }) };
    const compiling = device.createComputePipelineAsync({ layout: "auto", compute }).catch(() => undefined);
    const [pipeline, error] = await Promise.all([compiling, device.popErrorScope()]);
    return pipeline !== undefined && !error;
  }

  compile(shader: ShaderCode): Pipeline {
    const { device } = this;
    const types = shader.writable.map((writable): GPUBufferBindingType => (writable ? "storage" : "read-only-storage"));
    const layout = device.createBindGroupLayout({
      entries: [...types, "uniform" as const].map((type, binding) => ({
        binding,
        visibility: COMPUTE_STAGE,
        buffer: { type },
      })),
    });
    const compiled = device
      .createComputePipelineAsync({
        layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
        compute: { module: device.createShaderModule({ label: shader.name, code: shader.code as string }) },
      })
      .then((handle) => {
        pipeline.handle = handle;
      });
    // A failure is reported to whatever dispatches the pipeline.
    compiled.catch(() => {});
    const pipeline: WebPipeline = { layout, uniformBytes: shader.parameterBytes, compiled, free() {} };
    return pipeline;
  }

  write(buffer: GpuBuffer, given: Uint8Array): void {
    let bytes = given;
    if (this.queue.waiting || given.length % 4 !== 0) {
      bytes = new Uint8Array(roundUp(given.length, 4));
      bytes.set(given);
    }
    this.queue.add(() => this.device.queue.writeBuffer(handleOf(buffer), 0, bytes));
  }

  /** A command buffer runs only once, so what is kept is the bindings, and each submission encodes afresh. */
  record(commands: readonly Command[]): Recording {
    const { steps, uniforms } = this.bind(commands);
    const run = (): void => this.submit((encoder) => encode(encoder, steps));
    return { submit: () => this.queue.add(run, compilation(steps)), free: uniforms.free };
  }

  read(readbacks: readonly Readback[]): Promise<Uint8Array[]> {
    return this.queue.checked(async () => {
      const [arrays] = await Promise.all([
        Promise.all(readbacks.map((readback) => this.fetch(readback))),
        this.device.queue.onSubmittedWorkDone(),
      ]);
      return arrays;
    });
  }

  async time(commands: readonly Command[]): Promise<number[]> {
    const { steps, uniforms } = this.bind(commands);
    const stamped = this.device.features.has("timestamp-query");
    return (stamped ? this.timeByStamps(steps) : this.timeByWaiting(steps)).finally(uniforms.free);
  }

  /** Each dispatch has its own part of one uniform buffer. */
  private bind(commands: readonly Command[]): { steps: Step[]; uniforms: GpuBuffer } {
    let end = 0;
    const offsets = commands.map((command) => {
      const offset = end;
      if (command.kind === "dispatch") end += roundUp((command.pipeline as WebPipeline).uniformBytes, OFFSET_ALIGNMENT);
      return offset;
    });
    const [uniforms, words] = [this.allocate(end, USAGE.uniform | USAGE.copyTo), new Int32Array(end / 4)];
    const steps = commands.flatMap((command, i): Step | Step[] => {
      if (command.kind !== "dispatch") return command.kind === "barrier" ? [] : command;
      const pipeline = command.pipeline as WebPipeline;
      words.set(command.parameters, offsets[i] / 4);
      const entries = [
        ...command.buffers.map((buffer) => ({ buffer: handleOf(buffer) })),
        { buffer: uniforms.handle, offset: offsets[i], size: pipeline.uniformBytes },
      ].map((resource, binding) => ({ binding, resource }));
      return { ...command, pipeline, bindings: this.device.createBindGroup({ layout: pipeline.layout, entries }) };
    });
    this.write(uniforms, new Uint8Array(words.buffer));
    return { steps, uniforms };
  }

  private submit(build: (encoder: GPUCommandEncoder) => void): void {
    const encoder = this.device.createCommandEncoder();
    build(encoder);
    this.device.queue.submit([encoder.finish()]);
  }

  private async fetch({ buffer, bytes }: Readback): Promise<Uint8Array> {
    if (bytes === 0) return new Uint8Array();
    const size = roundUp(bytes, 4);
    const staging = this.device.createBuffer({ size, usage: USAGE.mapRead | USAGE.copyTo });
    try {
      this.submit((encoder) => encoder.copyBufferToBuffer(handleOf(buffer), 0, staging, 0, size));
      await staging.mapAsync(MAP_READ);
      return new Uint8Array(staging.getMappedRange().slice(0, bytes));
    } finally {
      staging.destroy();
    }
  }

  /** Only a whole pass can be stamped, so each dispatch has its own. */
  private async timeByStamps(steps: readonly Step[]): Promise<number[]> {
    const stamps = this.allocate(steps.length * OFFSET_ALIGNMENT, USAGE.timestamps | USAGE.copyFrom);
    const querySet = this.device.createQuerySet({ type: "timestamp", count: 2 });
    const timestampWrites = { querySet, beginningOfPassWriteIndex: 0, endOfPassWriteIndex: 1 };
    const build = (encoder: GPUCommandEncoder): void => {
      for (const [i, step] of steps.entries()) {
        encode(encoder, [step], { timestampWrites });
        if (isDispatch(step)) encoder.resolveQuerySet(querySet, 0, 2, stamps.handle, i * OFFSET_ALIGNMENT);
      }
    };
    this.queue.add(() => this.submit(build), compilation(steps));
    const [bytes] = await this.read([{ buffer: stamps, bytes: stamps.bytes }]).finally(() => {
      stamps.free();
      querySet.destroy();
    });
    return steps.flatMap((step, i) => {
      const [start, end] = new BigInt64Array(bytes.buffer, i * OFFSET_ALIGNMENT, 2);
      // The specification lets a GPU's counter start again.
      return isDispatch(step) ? Math.max(Number(end - start), 0) / 1e6 : [];
    });
  }

  /** These times include a trip to the GPU and back. */
  private async timeByWaiting(steps: readonly Step[]): Promise<number[]> {
    const times: number[] = [];
    const finished = (): Promise<void> => this.device.queue.onSubmittedWorkDone();
    const measure = async (): Promise<void> => {
      for (const step of steps) {
        const start = performance.now();
        this.submit((encoder) => encode(encoder, [step]));
        await finished();
        if (isDispatch(step)) times.push(performance.now() - start);
      }
    };
    this.queue.add(measure, Promise.all([compilation(steps), finished()]));
    await this.read([]);
    return times;
  }
}
