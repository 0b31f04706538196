/** Quotas, read from the files that Linux shows in several kinds of container. */

import { expect, test } from "vitest";
import { cpuQuota, memoryQuota } from "../../src/runtime/cgroups.ts";

const mount = (root: string, point: string, type: string, options: string) =>
  `36 27 0:32 ${root} ${point} rw,nosuid shared:9 master:1 - ${type} cgroup rw,${options}\n`;
const UNIFIED = mount("/", "/cg", "cgroup2", "nsdelegate");

const system = (groups: string, mounts: string, files: Record<string, string>) => (path: string) => {
  const text = { "/proc/self/cgroup": groups, "/proc/self/mountinfo": mounts, ...files }[path];
  return text && `${text}\n`;
};
const version1 = (folder: string, quota: number) => ({
  [`${folder}/cpu.cfs_quota_us`]: String(quota),
  [`${folder}/cpu.cfs_period_us`]: "100000",
});

test.each([
  ["version 2, in its own namespace", 1, "0::/", UNIFIED, { "/cg/cpu.max": "100000 100000" }],
  ["version 2, with no quota", Infinity, "0::/", UNIFIED, { "/cg/cpu.max": "max 100000" }],
  [
    "nested groups, of which the least holds",
    1.5,
    "0::/pods/pod:7/app",
    UNIFIED,
    {
      "/cg/pods/cpu.max": "800000 100000",
      "/cg/pods/pod:7/cpu.max": "75000 50000",
      "/cg/pods/pod:7/app/cpu.max": "max 100000",
      "/cg/pods/other/cpu.max": "1000 100000",
    },
  ],
  [
    "version 1, where only the container's part of the tree is mounted",
    2,
    "3:cpuset:/other\n2:cpu,cpuacct:/docker/abc/job\n0::/",
    UNIFIED + mount("/", "/set", "cgroup", "cpuset") + mount("/docker/abc", "/cpu", "cgroup", "cpu,cpuacct"),
    { ...version1("/cpu", 200_000), ...version1("/cpu/job", -1), ...version1("/set", 1000), "/cg/cpu.max": "1 9" },
  ],
  [
    "a mount point with a space",
    0.5,
    "1:cpu:/",
    mount("/", "/my\\040groups", "cgroup", "cpu"),
    version1("/my groups", 50_000),
  ],
  ["a mount of another group", Infinity, "1:cpu:/ab", mount("/a", "/cpu", "cgroup", "cpu"), version1("/cpu", 50_000)],
  ["a group outside the namespace", Infinity, "0::/../other", UNIFIED, { "/cg/cpu.max": "100000 100000" }],
  ["no such files", Infinity, "", "", {}],
])("%s: %d cores", (_, cores, groups, mounts, files) => {
  expect(cpuQuota(system(groups, mounts, files))).toBe(cores);
});

test("a memory limit is found in either version", () => {
  expect(memoryQuota(system("0::/a", UNIFIED, { "/cg/memory.max": "5000", "/cg/a/memory.max": "max" }))).toBe(5000);
  const files = { "/m/memory.limit_in_bytes": "9223372036854771712", "/m/a/memory.limit_in_bytes": "7000" };
  expect(memoryQuota(system("4:memory:/a", mount("/", "/m", "cgroup", "memory"), files))).toBe(7000);
});
