/** What the shaders of a run and the host agree on: chiefly the status buffer, through which they report. It starts as zeros. */

/** Positions in words. The first thread to meet a bad index sets `failed`, and fills in the next five. */
export const STATUS = { failed: 0, launch: 1, position: 2, indexLow: 3, indexHigh: 4, size: 5, loopCut: 6 } as const;

export const STATUS_WORDS = 8;

/** Clocked shaders keep this record for each launch, after the status: its workgroups, and their ticks in 64 bits. */
export const CLOCK = { groups: 0, ticksLow: 1, ticksHigh: 2 } as const;

export const CLOCK_WORDS = 4;

/** The symbol whose value is the number of the launch that a dispatch belongs to. */
export const LAUNCH = "launch$";

/** The symbol for the number of a dispatch's first workgroup. A long launch is several dispatches. */
export const FIRST_GROUP = "firstGroup$";

/** A dispatch has at most 65,535 workgroups along an axis, so more than this are folded into rows of this many. */
export const GROUPS_PER_ROW = 32768;
