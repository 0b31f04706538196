/**
 * The limits that Linux's control groups put on this process, as a container's are.
 *
 * Version 1 has a tree of groups for each controller, and version 2 has one tree for all. A system may mix them. In
 * both, a group is a folder, and a limit on any folder above it holds for it too.
 */

/** Gives a file's text, or nothing if it cannot be read. */
export type ReadFile = (path: string) => string | undefined;

/** How many cores' worth of time the process may use. It may be a fraction, or infinite. */
export function cpuQuota(read: ReadFile): number {
  return leastLimit(read, "cpu", (folder) => {
    // With no limit, version 2 has the quota "max", and version 1 has -1.
    const [quota, period] = read(`${folder}/cpu.max`)?.split(" ") ?? [
      read(`${folder}/cpu.cfs_quota_us`),
      read(`${folder}/cpu.cfs_period_us`),
    ];
    return Number(quota) / Number(period);
  });
}

/** How many bytes the process may have in memory, not counting swap. It may be infinite. */
export const memoryQuota = (read: ReadFile): number =>
  leastLimit(read, "memory", (folder) =>
    Number(read(`${folder}/memory.max`) ?? read(`${folder}/memory.limit_in_bytes`)),
  );

/** Anything but a positive number means that a folder sets no limit. */
function leastLimit(read: ReadFile, controller: string, limitIn: (folder: string) => number): number {
  const limits = groupFolders(read, controller).map(limitIn);
  return Math.min(...limits.filter((limit) => limit > 0));
}

/** The folders of this process's group and of those above it, as far up as they are mounted. */
function groupFolders(read: ReadFile, controller: string): string[] {
  // A line is NUMBER:CONTROLLERS:PATH. That of version 2 lists no controllers.
  const groups = [...(read("/proc/self/cgroup") ?? "").matchAll(/^\d+:([^:]*):(.*)$/gm)];
  const inVersion1 = groups.find(([, controllers]) => controllers.split(",").includes(controller));
  const path = (inVersion1 ?? groups.find(([, controllers]) => controllers === ""))?.[2];
  if (path === undefined) return [];
  return mounts(read)
    .filter(({ type, options }) =>
      inVersion1 ? type === "cgroup" && options.includes(controller) : type === "cgroup2",
    )
    .flatMap(({ root, point }) => {
      // A container often mounts only its own part of the tree, and the path still starts from the top.
      const [above, own] = [namesIn(root), namesIn(path)];
      if (own.includes("..") || above.some((name, i) => name !== own[i])) return [];
      const below = own.slice(above.length);
      return [point, ...below.map((_, i) => [point, ...below.slice(0, i + 1)].join("/"))];
    });
}

const namesIn = (path: string): string[] => path.split("/").filter((name) => name !== "");

interface Mount {
  /** The folder of the file system that appears at `point`. */
  readonly root: string;
  readonly point: string;
  readonly type: string;
  readonly options: readonly string[];
}

/** A line is ID PARENT DEVICE ROOT POINT, other fields, a dash, and TYPE SOURCE OPTIONS. */
function mounts(read: ReadFile): Mount[] {
  const lines = (read("/proc/self/mountinfo") ?? "").matchAll(/^(?:\S+ ){3}(\S+) (\S+) .* - (\S+) \S* (\S+)$/gm);
  return [...lines].map(([, root, point, type, options]) => ({
    root: unescapeOctal(root),
    point: unescapeOctal(point),
    type,
    options: options.split(","),
  }));
}

const unescapeOctal = (path: string): string =>
  path.replace(/\\([0-7]{3})/g, (_, digits: string) => String.fromCharCode(Number.parseInt(digits, 8)));
