/** Panning and zooming over a scene. The wheel scrolls, as it does in a document, and zooms with Control or a pinch. */

import { select } from "d3-selection";
import { type D3ZoomEvent, type ZoomTransform, zoom, zoomIdentity, zoomTransform } from "d3-zoom";
import { type Extent, overlap, type Point, type Rectangle } from "./layout.ts";

const SCALES: [number, number] = [0.005, 2.5];
const MARGIN = 24;
/** The scales down to which captions can be read at all, and with ease. */
const [LEGIBLE, COMFORTABLE] = [0.55, 0.75];
/** A mouse wheel's notch is about this many pixels, and a line of text about this high. */
const [NOTCH, LINE] = [100, 16];

export class Camera {
  private readonly element: SVGSVGElement;
  private readonly behaviour = zoom<SVGSVGElement, unknown>();
  private scene: Extent = { width: 0, height: 0 };

  constructor(element: SVGSVGElement, onMove: (transform: ZoomTransform) => void) {
    this.element = element;
    const pixels = (delta: number, { deltaMode }: WheelEvent): number => delta * (deltaMode === 0 ? 1 : LINE);
    this.behaviour
      .scaleExtent(SCALES)
      .clickDistance(4)
      .filter((event: MouseEvent) => (event.type === "wheel" ? event.ctrlKey || event.metaKey : !event.button))
      .wheelDelta((event: WheelEvent) => -Math.max(-0.3, Math.min(0.3, pixels(event.deltaY, event) / NOTCH)))
      .constrain((transform) => this.withinSight(transform))
      .on("zoom", ({ transform }: D3ZoomEvent<SVGSVGElement, unknown>) => onMove(transform));
    select(element)
      .call(this.behaviour)
      .on("dblclick.zoom", null)
      .on(
        "wheel.pan",
        (event: WheelEvent) => {
          event.preventDefault();
          if (!event.ctrlKey && !event.metaKey)
            this.pan({ x: -pixels(event.deltaX, event), y: -pixels(event.deltaY, event) });
        },
        { passive: false },
      );
  }

  /** The part of the scene that is on the screen. */
  get view(): Rectangle {
    const { k, x, y } = zoomTransform(this.element);
    return { x: -x / k, y: -y / k, width: this.element.clientWidth / k, height: this.element.clientHeight / k };
  }

  /** The scene has changed. What was at `from` in the old one is at `to`, and stays where it is on the screen. */
  follow(scene: Extent, from: Point, to: Point): void {
    this.scene = scene;
    this.behaviour.translateBy(select(this.element), from.x - to.x, from.y - to.y);
  }

  /** Shows all of a small scene, and of a larger one the top: its whole width if that can be read, or else `first`. */
  open(scene: Extent, first: Rectangle | undefined): void {
    this.scene = scene;
    const { clientWidth } = this.element;
    const [whole, across] = [this.fittingScale(), (clientWidth - 2 * MARGIN) / scene.width];
    const k = Math.min(1, whole >= LEGIBLE ? whole : Math.max(across, COMFORTABLE));
    const half = (clientWidth / 2 - MARGIN) / k;
    const wanted = Math.max(half, Math.min(scene.width - half, first ? first.x + first.width / 2 : 0));
    this.moveTo(k, clientWidth / 2 - k * (k <= across ? scene.width / 2 : wanted), MARGIN);
  }

  fit(): void {
    const { width, height } = this.scene;
    this.centre({ x: width / 2, y: height / 2 }, Math.max(SCALES[0], Math.min(1, this.fittingScale())));
  }

  /** Brings a rectangle into sight: by the least move if some of it shows already. Of a large one, its caption shows. */
  reveal(target: Rectangle): void {
    const { k } = zoomTransform(this.element);
    const fitting = (this.element.clientWidth - 3 * MARGIN) / target.width;
    const scale = Math.max(LEGIBLE, Math.min(k >= LEGIBLE ? k : 1, fitting));
    if (scale !== k || !overlap(target, this.view))
      this.centre({ x: target.x + target.width / 2, y: target.y + target.height / 2 }, scale);

    const { view } = this;
    const shift = (start: number, length: number, screen: number): number =>
      Math.max(MARGIN - scale * start, Math.min(0, scale * (screen - start - length) - 2 * MARGIN));
    this.pan({
      x: shift(target.x - view.x, target.width, view.width),
      y: shift(target.y - view.y, target.height, view.height),
    });
  }

  /** In pixels of the screen. */
  pan({ x, y }: Point): void {
    const { k } = zoomTransform(this.element);
    this.behaviour.translateBy(select(this.element), x / k, y / k);
  }

  zoom(factor: number): void {
    this.behaviour.scaleBy(select(this.element), factor);
  }

  private fittingScale(): number {
    const { clientWidth, clientHeight } = this.element;
    return Math.min((clientWidth - 2 * MARGIN) / this.scene.width, (clientHeight - 2 * MARGIN) / this.scene.height);
  }

  private centre({ x, y }: Point, k: number): void {
    this.moveTo(k, this.element.clientWidth / 2 - k * x, this.element.clientHeight / 2 - k * y);
  }

  private moveTo(k: number, x: number, y: number): void {
    this.behaviour.transform(select(this.element), zoomIdentity.translate(x, y).scale(k));
  }

  /** Some of the scene always stays on the screen. */
  private withinSight({ k, x, y }: ZoomTransform): ZoomTransform {
    const clamp = (offset: number, length: number, screen: number): number =>
      Math.max(3 * MARGIN - k * length, Math.min(Math.max(MARGIN, screen - 3 * MARGIN), offset));
    const { clientWidth, clientHeight } = this.element;
    return zoomIdentity
      .translate(clamp(x, this.scene.width, clientWidth), clamp(y, this.scene.height, clientHeight))
      .scale(k);
  }
}
