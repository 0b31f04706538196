import { expect, test } from "vitest";
import { arranger } from "../../../src/explorer/page/layout.ts";

const arrange = arranger({ across: 20, down: 20 });

test("a chain too deep for one layout runs downward, with every wire joined at both ends", () => {
  const items = Array.from({ length: 2200 }, (_, i) => ({
    width: 100,
    height: 40,
    sources: i === 0 ? [] : i % 6 === 0 && i > 6 ? [i - 1, i - 6, 0] : [i - 1],
  }));
  const { places, wires, tags, height } = arrange(items);
  expect(places.filter((place, i) => i > 0 && place.y < places[i - 1].y + 40)).toEqual([]);
  expect(places.at(-1).y + 40).toBe(height);
  expect(wires.map(({ from, to }) => [from, to])).toEqual(
    items.flatMap(({ sources }, i) => sources.map((s) => [s, i])),
  );

  const leaves = ({ x, y }, box) => y === box.y + box.height && x >= box.x && x <= box.x + box.width;
  const starts = ({ from, points }) =>
    [places[from], ...(from === 0 ? tags : [])].some((box) => leaves(points[0], box));
  expect(wires.filter((wire) => !starts(wire) || wire.points.at(-1).y !== places[wire.to].y)).toEqual([]);
  expect(new Set(tags.map(({ source }) => source))).toEqual(new Set([0]));
});

test("nothing takes no room", () => {
  expect(arrange([])).toEqual({ width: 0, height: 0, places: [], wires: [], tags: [] });
});
