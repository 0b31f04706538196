/** `tensorkiln devices`. */

import { openDevice, requestDevices, resolveThreads } from "../devices/devices.ts";
import { counted } from "../formats/quantities.ts";
import { type Report, table } from "./report.ts";

export async function devices(names: readonly string[]): Promise<Report> {
  const [statuses, threads] = [await requestDevices(...names), resolveThreads(undefined)];
  const rows = statuses.map(({ name, available, detail }) => [name, available ? "available" : "unavailable", detail]);
  const cpu = openDevice("cpu").name;
  return {
    json: () => ({ cpu, threads, devices: statuses }),
    text: () => `${table(rows)}\n\nThe default, "cpu", is ${cpu} with ${counted(threads, "thread")}.`,
  };
}
