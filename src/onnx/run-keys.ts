/**
 * Two keys of `ops/random.ts`, as rows. The first is for nodes with no `seed` of their own. The second is for those with
 * one, and depends only on how many runs came before.
 */
export const RUN_KEYS = { dtype: "uint32", shape: [2, 2] } as const;
