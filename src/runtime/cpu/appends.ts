/**
 * The buffers of a plan that appends to its inputs in place (see `schedule/appends.ts`).
 *
 * Such a result is a *prefix* of a *store*: the first positions of a buffer that has room for more. Positions are only ever
 * added, so every prefix stays valid. The longest can be continued where it is. Any other input is copied to a new store.
 */

import { byteLengthOf, countOf, fetchDataSync, type Remote, type TensorHandle } from "../../graph/data.ts";
import { bytesOf } from "../../graph/dtype.ts";
import type { Append } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import type { Plan } from "../../image/plan.ts";
import type { Call, Executable, GrowingInput } from "../device.ts";
import { newBytes } from "../out-of-memory.ts";

/** `rows` of `capacity` positions, each of `width` bytes. */
interface Store {
  readonly bytes: Uint8Array;
  readonly rows: number;
  readonly capacity: number;
  readonly width: number;
  /** The positions that runs have written, or are writing. */
  claimed: number;
}

class Prefix implements Remote {
  readonly device: string;
  readonly store: Store;
  readonly length: number;
  private bytes: Uint8Array | undefined;

  constructor(device: string, store: Store, length: number) {
    this.device = device;
    this.store = store;
    this.length = length;
  }

  get fetched(): boolean {
    return this.bytes !== undefined;
  }

  async fetch(): Promise<Uint8Array> {
    return this.fetchSync();
  }

  fetchSync(): Uint8Array {
    const { store, length } = this;
    this.bytes ??= copyRows(store, length, newBytes(store.rows * length * store.width));
    return this.bytes;
  }

  /** The garbage collector frees the store. */
  dispose(): void {}
}

/** Copies the first positions of each row into `target`, whose rows may have another capacity. */
function copyRows(
  { bytes, rows, width }: Omit<Store, "capacity" | "claimed">,
  length: number,
  target: Uint8Array,
): Uint8Array {
  const [from, to] = [bytes.length / rows, target.length / rows];
  for (let row = 0; row < rows; row++) target.set(bytes.subarray(row * from, row * from + length * width), row * to);
  return target;
}

/** A store that starts with the input, and whose further positions belong to the caller. */
function claim(input: TensorHandle, axis: number, capacity: number, claimed: number): Store {
  const { dtype, shape, remote } = input;
  const [rows, length] = [countOf(shape.slice(0, axis)), shape[axis]];
  const width = countOf(shape.slice(axis + 1)) * bytesOf(dtype);
  const isAlike = remote instanceof Prefix && remote.store.rows === rows && remote.length === length;
  const held = isAlike ? remote.store : undefined;
  if (held?.claimed === length && held.capacity === capacity) {
    held.claimed = claimed;
    return held;
  }
  const source = held ?? { bytes: fetchDataSync(input).bytes, rows, width };
  const bytes = copyRows(source, length, newBytes(byteLengthOf(dtype, shape.with(axis, capacity))));
  return { bytes, rows, capacity, width, claimed };
}

function growthOf({ bytes, rows, capacity, width }: Store, before: number, after: number): GrowingInput {
  const update = (copy: Uint8Array): void => {
    for (let row = 0; row < rows; row++) {
      const start = (row * capacity + before) * width;
      bytes.set(copy.subarray(start, start + (after - before) * width), start);
    }
  };
  return { bytes, before, after, update };
}

/** Gives `executable` whole stores, and its caller their prefixes. */
export function withAppends(executable: Executable, { appends = [], outputs }: Plan, device: string): Executable {
  if (appends.length === 0) return executable;

  const begin = (call: Call): [Call, (results: TensorHandle[]) => TensorHandle[]] => {
    const inputs = [...call.inputs];
    const lengthOf = ({ length }: Append): number => sz.evaluate(length, call.bindings);
    const growing = new Map<number, GrowingInput>();
    const stores = appends.map((append) => {
      const { input, output, axis } = append;
      const { dtype, shape } = call.inputs[input];
      const capacity = sz.evaluate(outputs[output].shape[axis], call.bindings);
      const store = claim(call.inputs[input], axis, capacity, lengthOf(append));
      inputs[input] = { dtype, shape: shape.with(axis, capacity), bytes: store.bytes };
      growing.set(input, growthOf(store, shape[axis], lengthOf(append)));
      return store;
    });
    const finish = (results: TensorHandle[]): TensorHandle[] => {
      for (const [i, append] of appends.entries()) {
        const { dtype, shape } = results[append.output];
        const length = lengthOf(append);
        results[append.output] = {
          dtype,
          shape: shape.with(append.axis, length),
          remote: new Prefix(device, stores[i], length),
        };
      }
      return results;
    };
    return [{ ...call, inputs, growing }, finish];
  };

  return {
    runsSync: executable.runsSync,
    runSync(call) {
      const [whole, finish] = begin(call);
      return finish(executable.runSync(whole));
    },
    async run(call, signal) {
      const [whole, finish] = begin(call);
      return finish(await executable.run(whole, signal));
    },
    profile: async (call) => executable.profile(begin(call)[0]),
    dispose: () => executable.dispose(),
  };
}
