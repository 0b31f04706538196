/** Only tensors have derivatives. This keeps a JavaScript number in a tree from passing for its own gradient. */

import { TensorkilnError } from "../../error.ts";
import { Accessor, stepTo } from "./containers.ts";
import { type Container, type Part, type Slot, Structure, type Visit, visitsFrom } from "./structure.ts";

const isNumeric = (part: Part): boolean =>
  part.kind === "static" && (["number", "bigint"].includes(typeof part.value) || ArrayBuffer.isView(part.value));

/** A number is taken for a setting, such as `eps`, in a field of an instance or of anything inside one. */
function isSetting({ around }: Visit): boolean {
  const instance = around.findIndex(({ isInstance }) => isInstance);
  return instance >= 0 && around.slice(instance).some(({ form }) => form === "object");
}

/** Refuses any number that is no setting. It may be meant as a parameter, and would silently never be trained. */
export function requireNoNumbers(operation: string, structure: Structure<unknown>): void {
  const hasNumbers = (part: Part): boolean =>
    part.kind === "container" ? part.slots.some((slot) => hasNumbers(slot.part)) : isNumeric(part);
  const stray =
    hasNumbers(structure.root) && structure.visits().find((visit) => isNumeric(visit.part) && !isSetting(visit));
  if (!stray) return;
  const advice = "Make it one, or if it is a setting, keep it out of what is differentiated";
  throw new TensorkilnError(
    "argument",
    `${operation}: ${stray.path} is not a tensor, so it has no gradient. ${advice}`,
  );
}

/** The structure of a tree's derivative. Reading a numeric setting from it is an error, and any other number is 0. */
export function derivativeOf<Tree>(operation: string, structure: Structure<Tree>): Structure<Tree> {
  const copies = new Map<Container, Container>();
  const convert = (part: Part, path: () => string, inInstance: boolean): Part => {
    if (part.kind === "alias") return { kind: "alias", of: copies.get(part.of) ?? part.of };
    if (part.kind === "static" && typeof part.value === "number") return { kind: "static", value: 0 };
    if (part.kind !== "container" || part.constant) return part;
    const copy = { ...part };
    copies.set(part, copy);
    const inside = inInstance || part.isInstance;
    copy.slots = part.slots.map((slot): Slot => {
      const here = (): string => path() + stepTo(part.form, slot);
      const mayBeSetting = inside || (slot.part.kind === "container" && slot.part.isInstance);
      if (mayBeSetting && slot.kind !== "item" && holdsOnlySettings(slot.part)) return withheld(operation, slot, here);
      return { ...slot, part: convert(slot.part, here, inside) };
    });
    return copy;
  };
  return new Structure(
    structure.name,
    convert(structure.root, () => structure.name, false),
  );
}

function holdsOnlySettings(part: Part): boolean {
  const leadsOn = (inner: Part): boolean =>
    inner.kind === "container"
      ? !inner.constant && inner.slots.some((slot) => leadsOn(slot.part))
      : inner.kind === "tensor" || (inner.kind === "alias" && !inner.of.constant);
  return !leadsOn(part) && visitsFrom(part, "").some((visit) => isNumeric(visit.part));
}

function withheld(operation: string, { key }: Slot, path: () => string): Slot {
  const get = (): never => {
    throw new TensorkilnError("argument", `${operation}: ${path()} is not a tensor, so it has no gradient`);
  };
  return { kind: "hidden field", key, part: { kind: "static", value: new Accessor({ get, configurable: true }) } };
}
