/**
 * A page compiles on its own thread, since a worker would need a second copy of the compiler in the bundle. So it
 * compiles nothing ahead.
 */

export { ModelMaker as HostMaker } from "./model-maker.ts";

export const expectJob = (): void => {};

export const whileBusy = <Result>(run: Promise<Result>): Promise<Result> => run;
