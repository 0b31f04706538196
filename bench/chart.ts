/**
 * The benchmark's ratios as an SVG chart. Bars grow from 1× on a logarithmic axis, so half the speed is as long a bar as
 * twice the speed.
 */

import { PEERS, type Row } from "./compare.ts";
import { distinct, formatRatio } from "./results.ts";
import { descriptionOf } from "./workloads.ts";

const [LABEL_WIDTH, PANEL_WIDTH, MARGIN] = [340, 300, 12];
/** Beside a panel's axis, for the figure at the end of a bar. */
const FIGURE_WIDTH = 44;
const [HEADING_HEIGHT, ROW_HEIGHT, BAR_HEIGHT, GROUP_GAP, FOOTER_HEIGHT] = [34, 22, 14, 26, 46];
/** Blue and orange stay apart for the colour-blind. */
const COLORS = { win: "#1f6fb2", loss: "#d95f02", ink: "#222", grid: "#ddd" } as const;

const escaped = (text: string): string => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

const text = (x: number, y: number, anchor: "start" | "middle" | "end", words: string, more = ""): string =>
  `<text x="${x.toFixed(1)}" y="${y}" text-anchor="${anchor}"${more}>${escaped(words)}</text>`;

export function drawChart(rows: readonly Row[]): string {
  const [devices, groups] = [distinct(rows.map(({ device }) => device)), distinct(rows.map(({ group }) => group))];
  const workloads = distinct(rows.map(({ workload }) => workload));
  const middleOf = ({ workload, group }: Row): number =>
    HEADING_HEIGHT + (workloads.indexOf(workload) + 0.5) * ROW_HEIGHT + groups.indexOf(group) * GROUP_GAP;
  const bottom = HEADING_HEIGHT + workloads.length * ROW_HEIGHT + (groups.length - 1) * GROUP_GAP;
  const [width, height] = [LABEL_WIDTH + devices.length * PANEL_WIDTH + MARGIN, bottom + FOOTER_HEIGHT];

  const powers = rows.map(({ ratio }) => Math.log2(ratio ?? 1));
  const [least, greatest] = [Math.floor(Math.min(-1, ...powers)), Math.ceil(Math.max(1, ...powers))];
  const panels = devices.flatMap((device, panel) => {
    const left = LABEL_WIDTH + panel * PANEL_WIDTH;
    const xOf = (power: number): number =>
      left + FIGURE_WIDTH + ((power - least) / (greatest - least)) * (PANEL_WIDTH - 2 * FIGURE_WIDTH);
    const ticks = Array.from({ length: greatest - least + 1 }, (_, i) => least + i).flatMap((power) => [
      `<path d="M${xOf(power).toFixed(1)} ${HEADING_HEIGHT}V${bottom}" stroke="${power ? COLORS.grid : COLORS.ink}"/>`,
      text(xOf(power), bottom + 16, "middle", power < 0 ? `1/${2 ** -power}` : `${2 ** power}×`),
    ]);
    const bars = rows.flatMap((row) => (row.device === device ? drawBar(row, middleOf(row), xOf) : []));
    const heading = text(
      left + PANEL_WIDTH / 2,
      22,
      "middle",
      `${device} beside ${PEERS[device]}`,
      ' font-weight="bold"',
    );
    return [heading, ...ticks, ...bars];
  });
  const labels = rows.map((row) => text(LABEL_WIDTH, middleOf(row) + 4, "end", descriptionOf(row.workload)));
  const titles = groups.map((group) => {
    const first = Math.min(...rows.flatMap((row) => (row.group === group ? middleOf(row) : [])));
    return text(LABEL_WIDTH, first - ROW_HEIGHT + 6, "end", group, ' font-weight="bold"');
  });
  const legend = "The peer's time over ours: blue bars, to the right of 1×, are faster, and orange ones slower.";
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" font-family="sans-serif" font-size="12" fill="${COLORS.ink}">`,
    "<title>tensorkiln's speed beside ONNX Runtime's</title>",
    `<rect width="${width}" height="${height}" fill="white"/>`,
    ...titles,
    ...distinct(labels),
    ...panels,
    text(width / 2, height - 10, "middle", legend),
    "</svg>\n",
  ].join("\n");
}

function drawBar({ ratio }: Row, middle: number, xOf: (power: number) => number): string[] {
  if (ratio === undefined) return [text(xOf(0) + 4, middle + 4, "start", "failed", ` fill="${COLORS.loss}"`)];
  const [start, end, wins] = [xOf(0), xOf(Math.log2(ratio)), ratio >= 1];
  const fill = ` fill="${wins ? COLORS.win : COLORS.loss}"`;
  const [x, length] = [Math.min(start, end), Math.abs(end - start)].map((value) => value.toFixed(1));
  return [
    `<rect x="${x}" y="${middle - BAR_HEIGHT / 2}" width="${length}" height="${BAR_HEIGHT}"${fill}/>`,
    text(end + (wins ? 4 : -4), middle + 4, wins ? "start" : "end", formatRatio(ratio), fill),
  ];
}
