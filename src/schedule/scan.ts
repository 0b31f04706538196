/** The launch of a running total. */

import type { Node } from "../graph/graph.ts";
import * as sz from "../graph/size.ts";
import { Inliner } from "./inline.ts";
import type { Scheduler } from "./scheduler.ts";
import { offsetIn, rowMajor, type View } from "./view.ts";

export function scheduleCumulate(s: Scheduler, { op, inputs: [x], outputs }: Node<"cumulate">): View {
  const view = s.placeOf(outputs[0])(rowMajor(x.shape));
  const inliner = new Inliner(s);
  const { axes, indices } = inliner.variables.over(x.shape, "i");
  const store = { buffer: view.buffer, offset: offsetIn(view, indices), value: inliner.element(x, indices) };
  const along = sz.nameOf(indices[op.axis]);
  s.origins.set(view.buffer, { value: outputs[0], loaded: inliner.loaded });
  s.launch(along === undefined ? { kind: "map", axes, store } : { kind: "scan", axes, store, along, fn: op.fn });
  return view;
}
