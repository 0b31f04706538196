/** A browser writes no files, so its build has no exporter. */

import { writeAtomically } from "../formats/files-browser.ts";
import type { SourceGraph } from "../graph/source.ts";

export const saveOnnx = (_path: string | URL, _graph: SourceGraph): Promise<unknown> => writeAtomically();
