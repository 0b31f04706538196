/** How much of the machine a page may use. */

export const coreCount = (): number => navigator.hardwareConcurrency;

/** A browser tells neither figure. */
export const memoryCeiling = (): number => Infinity;
export const freeAddresses = (): number => Infinity;
