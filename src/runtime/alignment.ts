/** Sizes and offsets in a device's memory. */

export const roundUp = (value: number, multiple: number): number => Math.ceil(value / multiple) * multiple;
