/** Looks into the JavaScript objects that may hold tensors, makes copies of them, and knows which of them hide state. */

import { isPlainObject, spell } from "../plain-data.ts";

/** How an object keeps its items. Any form may also have a class, which makes the object an instance. */
export type Form = "array" | "object" | "map" | "set";

/** Where a container keeps one value. */
export interface Place {
  /** An `item` belongs to an array, a Map or a Set. A `hidden field` is a property that is not enumerable. */
  readonly kind: "item" | "field" | "hidden field";
  readonly key: unknown;
}

export interface Content extends Place {
  readonly value: unknown;
}

/** A hidden field that is computed. It is copied without being called. */
export class Accessor {
  readonly descriptor: PropertyDescriptor;

  constructor(descriptor: PropertyDescriptor) {
    this.descriptor = descriptor;
  }
}

export function formOf(object: object): Form {
  if (Array.isArray(object)) return "array";
  return object instanceof Map ? "map" : object instanceof Set ? "set" : "object";
}

/** The prototype of an array, a Map or a Set with no class of its own is a plain object, in every realm. */
export const isInstance = (object: object, form: Form): boolean =>
  !isPlainObject(form === "object" ? object : Object.getPrototypeOf(object));

/** In the object's own order. */
export function contentsOf(object: object, form: Form): Content[] {
  if (form === "object") return ownFieldsOf(object);
  const items: Content[] = [];
  if (object instanceof Map) for (const [key, value] of object) items.push({ kind: "item", key, value });
  else for (const value of object as Iterable<unknown>) items.push({ kind: "item", key: items.length, value });
  // An array's keys start with its indices.
  const names = Object.keys(object).slice(form === "array" ? items.length : 0);
  return names.length === 0 ? items : [...items, ...fieldsOf(object, names)];
}

/** Every call of a `jit` function comes here, so the usual object, which hides nothing, is not asked about each key. */
function ownFieldsOf(object: object): Content[] {
  const names = Object.getOwnPropertyNames(object);
  const symbols = Object.getOwnPropertySymbols(object);
  const hidesNothing = symbols.length === 0 && names.length === Object.keys(object).length;
  return hidesNothing ? names.map((name) => fieldOf(object, name)) : fieldsOf(object, [...names, ...symbols]);
}

const fieldOf = (object: object, key: PropertyKey): Content => ({
  kind: "field",
  key,
  value: (object as Record<PropertyKey, unknown>)[key],
});

const fieldsOf = (object: object, keys: readonly PropertyKey[]): Content[] =>
  keys.map((key) => {
    if (Object.prototype.propertyIsEnumerable.call(object, key)) return fieldOf(object, key);
    const descriptor = Object.getOwnPropertyDescriptor(object, key) ?? {};
    return { kind: "hidden field", key, value: "value" in descriptor ? descriptor.value : new Accessor(descriptor) };
  });

/** An empty container. No constructor is called. */
export function emptyContainer(form: Form, prototype: object | null): object {
  if (form === "object") return Object.create(prototype);
  return Object.setPrototypeOf(form === "array" ? [] : form === "map" ? new Map() : new Set(), prototype);
}

/** Stores a value without calling the setters or methods of a class, which may check or change what they are given. */
export function put(container: object, form: Form, { kind, key }: Place, value: unknown): void {
  // Assigning is far faster than defining, and does the same where no prototype has the key.
  if (kind === "field" && !((key as PropertyKey) in container)) {
    (container as Record<PropertyKey, unknown>)[key as PropertyKey] = value;
  } else if (kind !== "item") {
    const field = { value, enumerable: kind === "field", writable: true, configurable: true };
    Object.defineProperty(container, key as PropertyKey, value instanceof Accessor ? value.descriptor : field);
  } else if (form === "array") (container as unknown[])[key as number] = value;
  else if (form === "map") Map.prototype.set.call(container, key, value);
  else Set.prototype.add.call(container, value);
}

/** One step of a path, as JavaScript would write it: `.bias`, `[2]` or `.get("head")`. */
export function stepTo(form: Form, { kind, key }: Place): string {
  if (kind === "item" && form === "map") return `.get(${spell(key)})`;
  return typeof key === "string" && /^[A-Za-z_$][\w$]*$/.test(key) ? `.${key}` : `[${spell(key)}]`;
}

/** Whether it is one of the platform's own objects, such as a Date or a URL, whose state is not in its fields. */
export const isBuiltIn = (object: object): boolean => Object.prototype.toString.call(object) !== "[object Object]";

/** A use of a private member, as it is written, and as esbuild and TypeScript compile it for older engines. */
const PRIVATE_MEMBER = /\bthis\.#|\b__privateGet\(|\b__classPrivateFieldGet\b/;
const privacy = new WeakMap<object, boolean>();

/** Reflection cannot see private members, so only the source of a class tells that it has any. */
export function hasPrivateMembers(prototype: object | null): boolean {
  if (prototype === null) return false;
  const known = privacy.get(prototype);
  if (known !== undefined) return known;
  const maker: unknown = Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;
  const found = PRIVATE_MEMBER.test(sourceOf(maker)) || hasPrivateMembers(Object.getPrototypeOf(prototype));
  privacy.set(prototype, found);
  return found;
}

const ARROW_FUNCTION = /^(async\s*)?(\(|[\w$]+\s*=>)/;

/** Whether a field of `instance` is a function whose `this` would stay the original, in a copy too. */
export function isBoundTo(instance: object, field: unknown): boolean {
  if (typeof field !== "function") return false;
  const source = sourceOf(field);
  const method = /^bound (.+)/.exec(field.name)?.[1];
  return method === undefined ? ARROW_FUNCTION.test(source) && /\bthis\b/.test(source) : method in instance;
}

const sourceOf = (value: unknown): string =>
  typeof value === "function" ? Function.prototype.toString.call(value) : "";

const immutableClasses = new WeakSet<object>();

/**
 * Marks one of our classes whose instances never change and hold no tensor to train. A tree treats each as a static
 * leaf.
 */
export function declareImmutable({ prototype }: { readonly prototype: object }): void {
  immutableClasses.add(prototype);
}

export const isImmutable = (object: object): boolean => immutableClasses.has(Object.getPrototypeOf(object));
