/** A page compiles on its own thread, since a worker would need a second copy of the compiler in the bundle. */

import type { Answer, Job } from "./messages.ts";

export const expectJob = (): void => {};

export const hasThread = (): boolean => false;

export const compileElsewhere = async (_job: Job, _isAwaited: boolean): Promise<Answer | undefined> => undefined;
