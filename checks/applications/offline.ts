/** The command that runs visit.ts with a network of its own, so that neither the page nor the browser can reach anything else. */
export const visitOffline = (browser: string, site: string): [string, ...string[]] => [
  "unshare",
  "--map-root-user",
  "--net",
  ...["sh", "-c", 'ip link set lo up && exec npx tsx checks/applications/visit.ts "$0" "$1"', browser, site],
];
