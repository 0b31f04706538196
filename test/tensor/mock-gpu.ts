/** The reference interpreter behind a GPU's manners: results stay remote, and everything that crosses is counted. */

import { vi } from "vitest";
import * as devices from "../../src/devices/devices.ts";
import { TensorkilnError, WouldBlock } from "../../src/error.ts";
import type { RemoteTensor, TensorData, TensorHandle } from "../../src/graph/data.ts";
import { bytesOf } from "../../src/graph/dtype.ts";
import * as sz from "../../src/graph/size.ts";
import type { Call, Device, Executable } from "../../src/runtime/device.ts";
import { referenceDevice } from "../../src/runtime/reference/device.ts";

/** What a remote tensor holds: its bytes, or the error of a run that it depends on. Nothing, once it is freed. */
type Cell = { contents?: Uint8Array | Error };

const nextTurn = () => new Promise((resume) => setImmediate(resume));

export class MockGpu implements Device {
  readonly description = "a mock";
  readonly target = referenceDevice.target;
  readonly live = new Set<Cell>();
  /** Bytes each way, and graphs compiled and run. */
  readonly counts = { uploaded: 0, downloaded: 0, compiled: 0, runs: 0 };
  private readonly cells = new WeakMap<object, Cell>();
  readonly name: string;
  readonly blocks: boolean;

  constructor(name: string, blocks: boolean) {
    this.name = name;
    this.blocks = blocks;
  }

  upload(data: TensorData): RemoteTensor {
    return this.remote(data, this.take(data), true);
  }

  load(image): Executable {
    this.counts.compiled++;
    const { graph, donated } = image;
    const inner = referenceDevice.load(image, []);
    const runsSync = this.blocks || !graph.nodes.some(({ op }) => /loop|branch|routine|extent/.test(op.kind));
    let disposed = false;
    const execute = ({ inputs, ...call }: Call): TensorData[] | Error => {
      if (disposed) throw new Error("a disposed executable was run");
      this.counts.runs++;
      const contents = inputs.map((input) => this.take(input));
      for (const i of donated) inputs[i].remote?.dispose();
      try {
        for (const content of contents) if (content instanceof Error) throw content;
        const args = inputs.map(({ dtype, shape }, i) => ({ dtype, shape, bytes: contents[i] }));
        return inner.runSync({ ...call, inputs: args });
      } catch (error) {
        return error;
      }
    };
    return Object.assign(Object.create(inner), {
      runsSync,
      runSync: (call: Call) => {
        if (!runsSync) throw new TensorkilnError("device", "the run must be awaited");
        const results = execute(call);
        if (!(results instanceof Error)) return results.map((result) => this.remote(result, result.bytes, false));
        if (this.blocks) throw results;
        return graph.outputs.map(({ dtype, shape }) =>
          this.remote({ dtype, shape: shape.map((size) => sz.evaluate(size, call.bindings)) }, results, false),
        );
      },
      run: async (call: Call) => {
        const results = execute(call);
        await nextTurn();
        if (results instanceof Error) throw results;
        return results.map((result) => this.remote(result, result.bytes, result.bytes.length <= 1024));
      },
      dispose: () => {
        disposed = true;
      },
    });
  }

  private take(data: TensorHandle): Uint8Array | Error {
    if (!data.remote) {
      this.counts.uploaded += data.bytes.length;
      return data.bytes.slice();
    }
    const contents = this.cells.get(data.remote)?.contents;
    if (contents === undefined) throw new Error("a run was given memory that is freed, or is another GPU's");
    return contents;
  }

  private remote({ dtype, shape }, contents: Uint8Array | Error, fetched: boolean): RemoteTensor {
    const cell: Cell = { contents };
    const download = () => {
      if (remote.fetched) return contents as Uint8Array;
      if (cell.contents === undefined) throw new Error("freed memory was read");
      if (contents instanceof Error) throw contents;
      this.counts.downloaded += sz.product([bytesOf(dtype), ...shape]) as number;
      remote.fetched = true;
      return contents;
    };
    const remote = {
      device: this.name,
      fetched,
      fetch: () => nextTurn().then(download),
      fetchSync: () => {
        if (!this.blocks && !remote.fetched) throw new WouldBlock("the bytes must be awaited");
        return download();
      },
      dispose: () => {
        cell.contents = undefined;
        this.live.delete(cell);
      },
    };
    this.cells.set(remote, cell);
    this.live.add(cell);
    return { dtype, shape, remote };
  }
}

export const MOCK_GPUS = [new MockGpu("waiting-gpu", false), new MockGpu("blocking-gpu", true)];

/** Makes their names work wherever a device's does, until the mocks are restored. */
export function plugInMockGpus(): void {
  const { openDevice } = devices;
  const open = (name: string) => MOCK_GPUS.find((gpu) => gpu.name === name) ?? openDevice(name);
  vi.spyOn(devices, "openDevice").mockImplementation(open);
  vi.spyOn(devices, "requestDevice").mockImplementation(async (name) => open(name));
}
