/** One core's peak rate of float32 arithmetic: a loop of independent fused multiply-adds on its widest vectors. */

import { backEndFor } from "../src/compile/cpu.ts";
import { NATIVE_SUPPORT } from "../src/compile/support/native-node.ts";
import { nativeHost, optionsFromEnvironment } from "../src/runtime/native/host-node.ts";
import { buildFunction } from "../src/ssa/builder.ts";

/** Two units with a latency of up to five cycles need ten in flight. */
const CHAINS = 12;
const TRIPS = 2_000_000;
const ROUNDS = 30;

/** In GFLOP/s, from the fastest round, so that noise can only make the product's share of it look smaller. */
export function measureFmaPeak(): number {
  const host = nativeHost(NATIVE_SUPPORT, optionsFromEnvironment());
  const { target, emit } = backEndFor(host.target);
  const spin = buildFunction("spin", target, 1, (b, [base]) => {
    // Real data, since a processor clocks lower on it than on zeros.
    const [x, y, ...starts] = Array.from({ length: CHAINS + 2 }, (_, i) =>
      b.load("f32", { base, offset: 4 * i }, { vector: true }),
    );
    const sums = b.for(0, TRIPS, 1, starts, (_, partial) => partial.map((sum) => b.fma(x, y, sum)));
    b.store("f32", { base, offset: 256 }, sums.reduce(b.add));
    return 0;
  });
  const code = host.load(emit({ functions: [spin], exports: [spin] }));
  const data = host.borrow(new Uint8Array(Float32Array.from({ length: 128 }, (_, i) => Math.sin(i + 1)).buffer));
  const milliseconds = Array.from({ length: ROUNDS }, () => {
    const start = performance.now();
    code.enter(data.address);
    return performance.now() - start;
  });
  code.free();
  data.free();
  return (2 * CHAINS * target.lanes * TRIPS) / Math.min(...milliseconds) / 1e6;
}
