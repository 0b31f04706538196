/** All that the native device asks of an operating system. */

/** A C function's address, and then its arguments: the words of a `CALL`. */
export type CCall = readonly number[];

/** Where a call wants the value that a sleeper expects: as an argument, or behind one. */
export const [EXPECTED, ADDRESS_OF_EXPECTED] = [-2, -3];

/** As in `FEAT_DotProd`. */
export type ArmExtension = "DotProd" | "I8MM";

export interface Os {
  readonly pageBytes: number;
  /** The address of new zeroed, writable pages, or undefined if the system refuses. */
  map(length: number): number | undefined;
  unmap(address: number, length: number): void;
  /** False if the system refuses. Pages that become executable are fit to run on this thread. */
  protect(address: number, length: number, protection: "none" | "write" | "execute"): boolean;
  /** Pages that are discarded stay usable, with any contents. */
  advise(address: number, length: number, advice: "discard" | "hugePages"): void;
  /** Starts a thread, and gives the calls that wait for it and free it. Undefined if the system has none to give. */
  spawn(entry: number, argument: number): readonly CCall[] | undefined;
  /** Has a C function called for when this thread ends, unless that cannot be. Before that, `first` is told what it must call first. */
  afterThisThread(entry: number, argument: number, first: (calls: readonly CCall[]) => void): boolean;
  /** Of an Arm processor. x86-64 has an instruction that tells what it can do. */
  hasExtension(name: ArmExtension): boolean;

  /** Sleeps while the 32 bits at an address hold the `EXPECTED` value. It may end early. */
  sleeping(address: number): CCall;
  /** Wakes all who sleep on an address. */
  waking(address: number): CCall;
  /** Writes the time to two words, as a `SLICE` has it. */
  timing(address: number): CCall;
  readonly ticksPerSecond: number;
  unmapping(address: number, length: number): CCall;
}
