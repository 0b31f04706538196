/** The arguments of an operation, taken apart and spelt as a key. They are plain data; users' trees are in `trees/`. */

const HOLE: unique symbol = Symbol("hole");

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  // Each realm has an Object.prototype of its own.
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Copies a tree. Fields are visited in the order of their names, so the order of writing them does not matter. */
function mapLeaves(tree: unknown, replace: (leaf: unknown) => unknown): unknown {
  if (Array.isArray(tree)) return Array.from(tree, (item) => mapLeaves(item, replace));
  if (!isPlainObject(tree)) return replace(tree);
  const copy = { ...tree };
  for (const name of Object.keys(copy).sort()) copy[name] = mapLeaves(copy[name], replace);
  return copy;
}

/** A tree with holes where some of its leaves were. It keeps none of those alive. */
export class Skeleton<Tree> {
  private readonly tree: unknown;

  constructor(tree: unknown) {
    this.tree = tree;
  }

  fill(leaves: readonly unknown[]): Tree {
    let next = 0;
    return mapLeaves(this.tree, (leaf) => (leaf === HOLE ? leaves[next++] : leaf)) as Tree;
  }

  /** Equal for equal skeletons, and fit for a message. */
  toString(): string {
    return spell(this.tree);
  }
}

export function takeApart<Tree, Leaf>(tree: Tree, isLeaf: (value: unknown) => value is Leaf): [Leaf[], Skeleton<Tree>] {
  const leaves: Leaf[] = [];
  const rest = mapLeaves(tree, (value) => {
    if (!isLeaf(value)) return value;
    leaves.push(value);
    return HOLE;
  });
  return [leaves, new Skeleton(rest)];
}

const objectNumbers = new WeakMap<object, number>();
const symbolNumbers = new Map<symbol, number>();
let numbered = 0;

/** A number that is this object's alone. */
export const identityOf = (object: object): number => numberIn(objectNumbers, object);

/** Primitives and typed arrays are spelt by value, and functions and instances of classes by identity. */
export function spell(value: unknown): string {
  if (value === HOLE) return "tensor";
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "symbol") return `symbol #${numberIn(symbolNumbers, value)}`;
  if (Object(value) !== value) return Object.is(value, -0) ? "-0" : String(value);
  if (Array.isArray(value)) return `[${value.map(spell).join(", ")}]`;
  if (ArrayBuffer.isView(value)) {
    return `${value.constructor.name}(${new Uint8Array(value.buffer, value.byteOffset, value.byteLength)})`;
  }
  if (!isPlainObject(value)) {
    // By tag, since a bundler renames classes.
    return `${Reflect.get(value as object, Symbol.toStringTag) ?? typeof value} #${identityOf(value as object)}`;
  }
  const fields = Object.keys(value).sort();
  return `{${fields.map((name) => `${JSON.stringify(name)}: ${spell(value[name])}`).join(", ")}}`;
}

function numberIn<Key>(
  numbers: { get(key: Key): number | undefined; set(key: Key, n: number): void },
  key: Key,
): number {
  const number = numbers.get(key) ?? numbered++;
  numbers.set(key, number);
  return number;
}
