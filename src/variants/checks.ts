import type { Graph } from "../graph/graph.ts";
import { regionsOf } from "../graph/primitives.ts";
import type { Image } from "../image/image.ts";
import { allSteps } from "../image/plan.ts";

const hasCheck = ({ nodes }: Graph): boolean =>
  nodes.some(({ op }) => op.kind === "check" || regionsOf(op).some(hasCheck));

/** Whether a run of the image tests a condition on sizes that depend on data. */
export const checksSizes = (image: Image): boolean =>
  image.kind === "reference" ? hasCheck(image.graph) : allSteps(image.plan.steps).some(({ kind }) => kind === "check");
