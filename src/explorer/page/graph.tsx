/** The graph, with each kernel a box that opens to show the nodes fused into it. Only what is in sight is drawn. */

import { zoomIdentity } from "d3-zoom";
import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { BoxShape } from "./boxes.tsx";
import { Camera } from "./camera.ts";
import { overlap, type Point, type Rectangle } from "./layout.ts";
import { type Lookup, sum } from "./lookup.ts";
import { type Box, clip, type Scene, sceneBuilder } from "./scene.ts";
import type { ViewProps } from "./view.ts";

/** A graph with no more nodes than this starts with its kernels open. */
const SMALL_GRAPH = 24;
/** Below this scale, text is not drawn. */
const DETAIL_SCALE = 0.3;
const [ZOOM_STEP, PAN_STEP] = [1.4, 120];

export function GraphView({ lookup, selection, found, select }: ViewProps): JSX.Element {
  const direct = useMemo(() => sceneBuilder(lookup), [lookup]);
  const [open, setOpen] = useState(() =>
    opened(lookup, sum(lookup.kernels, ({ nodes }) => nodes.length) <= SMALL_GRAPH),
  );
  const scene = useMemo(() => direct(open), [direct, open]);
  const [transform, setTransform] = useState(zoomIdentity);
  const svg = useRef<SVGSVGElement>(null);
  const camera = useRef<Camera | undefined>(undefined);
  /** What the last frame showed, and the part that must hold still when the scene changes. */
  const last = useRef<{ scene?: Scene; anchor?: number; revealed?: unknown }>({}).current;

  useLayoutEffect(() => {
    const element = svg.current as SVGSVGElement;
    camera.current = new Camera(element, setTransform);
    let width = element.clientWidth;
    // What is in the middle stays there.
    const observer = new ResizeObserver(() => {
      camera.current?.pan({ x: (element.clientWidth - width) / 2, y: 0 });
      width = element.clientWidth;
    });
    observer.observe(element);
    return () => observer.disconnect();
  }, []);

  useLayoutEffect(() => {
    const lens = camera.current as Camera;
    if (last.scene === undefined) {
      lens.open(scene, [...scene.boxes.values()].sort((a, b) => a.y - b.y)[0]);
    } else if (last.scene !== scene) {
      const anchor = last.anchor ?? steadiest(last.scene, scene, lens.view, selection?.id);
      const box = scene.boxes.get(anchor);
      lens.follow(scene, topOf(last.scene.boxes.get(anchor)), topOf(box));
      if (anchor === last.anchor && box?.open) lens.reveal(box);
    }
    Object.assign(last, { scene, anchor: undefined });
    if (selection === undefined || last.revealed === selection) return;
    const box = scene.boxes.get(selection.id);
    if (box === undefined) return setOpen(new Set([...open, ...lookup.ancestorsOf(selection.id)]));
    last.revealed = selection;
    if (!selection.inSight) lens.reveal(box);
  }, [scene, selection]);

  const toggle = (id: number): void => {
    last.anchor = id;
    setOpen(open.has(id) ? new Set([...open].filter((each) => each !== id)) : new Set([...open, id]));
  };
  const partAt = (event: Event): number | undefined => {
    const id = (event.target as Element).closest<SVGElement>("[data-part]")?.dataset.part;
    return id === undefined ? undefined : Number(id);
  };
  const within = (event: Event, selector: string): boolean => (event.target as Element).closest(selector) !== null;
  const onClick = (event: MouseEvent): void => {
    const id = partAt(event);
    if (id !== undefined && (within(event, ".toggle") || (event.detail === 2 && !within(event, ".tag")))) toggle(id);
    select(id, !within(event, ".tag"));
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const lens = camera.current as Camera;
    const ids = [...scene.boxes.keys()];
    const step = (by: number): void => select(ids[(selection ? ids.indexOf(selection.id) : -1) + by] ?? selection?.id);
    const actions: Record<string, (() => void) | undefined> = {
      ArrowDown: () => (event.shiftKey ? lens.pan({ x: 0, y: -PAN_STEP }) : step(1)),
      ArrowUp: () => (event.shiftKey ? lens.pan({ x: 0, y: PAN_STEP }) : step(-1)),
      ArrowLeft: () => lens.pan({ x: PAN_STEP, y: 0 }),
      ArrowRight: () => lens.pan({ x: -PAN_STEP, y: 0 }),
      Home: () => select(ids[0]),
      End: () => select(ids.at(-1)),
      Enter: () => selection && toggle(selection.id),
      Escape: () => select(undefined),
      "+": () => lens.zoom(ZOOM_STEP),
      "=": () => lens.zoom(ZOOM_STEP),
      "-": () => lens.zoom(1 / ZOOM_STEP),
      0: () => lens.fit(),
    };
    const action = event.ctrlKey || event.metaKey || event.altKey ? undefined : actions[event.key];
    if (action) event.preventDefault();
    action?.();
  };

  const view = camera.current?.view ?? { x: 0, y: 0, width: 0, height: 0 };
  const inSight = (place: Rectangle): boolean => overlap(place, view);
  const links = scene.links.filter(({ top, bottom }) => top < view.y + view.height && bottom > view.y);
  const touching = links.filter(({ from, to }) => from === selection?.id || to === selection?.id);
  const detailed = transform.k >= DETAIL_SCALE;
  const classesOf = (id: number): string =>
    id === selection?.id ? "selected" : found && !found.has(id) && lookup.parts[id + 1]?.parent !== id ? "faded" : "";
  const boxes = [...scene.boxes.values()].filter(inSight);
  const isFrame = ({ id, open }: Box): boolean => open === true && lookup.parts[id].kind !== "kernel";
  const draw = (box: Box): JSX.Element => (
    <BoxShape key={box.id} box={box} part={lookup.parts[box.id]} classes={classesOf(box.id)} detailed={detailed} />
  );
  const allOpen = lookup.kernels.every(({ id }) => open.has(id));

  return (
    <div class="graph">
      <div
        class="canvas"
        role="application"
        aria-label="The graph. The up and down arrows choose a part, Enter expands it, and plus and minus zoom."
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it handles keys, as its role says.
        tabIndex={0}
        onClick={onClick}
        onKeyDown={onKeyDown}
      >
        <svg ref={svg} aria-hidden="true">
          <g transform={transform.toString()} class={detailed ? "" : "distant"}>
            {boxes.filter(isFrame).map(draw)}
            <path class="wire" d={links.map(({ path }) => path).join("")} />
            <path class="wire selected" d={touching.map(({ path }) => path).join("")} />
            {boxes.filter((box) => !isFrame(box)).map(draw)}
            {detailed &&
              scene.tags.filter(inSight).map(({ x, y, width, height, source }) => (
                <g key={`${x} ${y}`} class="tag" transform={`translate(${x} ${y})`} data-part={source}>
                  <title>{`From ${lookup.labelOf(source)}, far above`}</title>
                  <rect width={width} height={height} rx={height / 2} />
                  <text class="subtitle" x={width / 2} y={14} text-anchor="middle">
                    ↑ {clip(lookup.labelOf(source).replace(/^(#\d+) .*/, "$1"), 7)}
                  </text>
                </g>
              ))}
          </g>
        </svg>
      </div>
      <div class="controls">
        <button type="button" onClick={() => setOpen(opened(lookup, !allOpen))}>
          {allOpen ? "Collapse all" : "Expand all"}
        </button>
        <button type="button" onClick={() => camera.current?.fit()}>
          Fit
        </button>
        <button type="button" aria-label="Zoom out" onClick={() => camera.current?.zoom(1 / ZOOM_STEP)}>
          −
        </button>
        <button type="button" aria-label="Zoom in" onClick={() => camera.current?.zoom(ZOOM_STEP)}>
          +
        </button>
      </div>
    </div>
  );
}

/** Every loop and branch, and the kernels too if asked. */
const opened = ({ parts }: Lookup, kernels: boolean): ReadonlySet<number> =>
  new Set([...parts.keys()].filter((id) => kernels || parts[id].kind !== "kernel"));

const topOf = (box: Box | undefined): Point => (box ? { x: box.x + box.width / 2, y: box.y } : { x: 0, y: 0 });

/** Of the parts in both scenes: the selected one if it was in sight, or else the nearest to the view's upper middle. */
function steadiest(before: Scene, after: Scene, view: Rectangle, selected: number | undefined): number {
  const distance = (box: Box): number =>
    box.id === selected && overlap(box, view)
      ? -1
      : Math.hypot(topOf(box).x - view.x - view.width / 2, box.y - view.y - view.height / 4);
  const kept = [...before.boxes.values()].filter(({ id }) => after.boxes.has(id));
  return kept.reduce((best, box) => (distance(box) < distance(best) ? box : best), kept[0])?.id ?? 0;
}
