/** Runs the cases that its arguments name, after a device, in a process or a worker. main.ts bundles it. */

/** Each is loaded when it is needed, since a process does little else. */
const MODULES = {
  concurrency: () => import("./concurrency.ts"),
  workers: () => import("./workers.ts"),
  memory: () => import("./memory.ts"),
  largeRuns: () => import("./large-runs.ts"),
  container: () => import("./container.ts"),
  limits: () => import("./limits.ts"),
  fallback: () => import("./fallback.ts"),
};

type Modules = { [Name in keyof typeof MODULES]: Awaited<ReturnType<(typeof MODULES)[Name]>> };
export type Case = { [Name in keyof Modules]: `${Name}.${keyof Modules[Name] & string}` }[keyof Modules];

const [device, ...cases] = process.argv.slice(2);
for (const [file, name] of cases.map((text) => text.split("."))) {
  const outcome = await Reflect.get(await MODULES[file as keyof Modules](), name)(device);
  if (outcome) console.log(`ok   ${device}: ${outcome}`);
}
