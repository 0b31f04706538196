/**
 * Block-quantised weights as the operand of a CPU's product. Each point of the product's axes is then a *block* of terms
 * with one scale and zero point, which so leave the innermost sum:
 *
 *     Σ x·(w − zero)·scale  =  scale · Σ x·(w − zero)                with activations x in floating point
 *                           =  scale · step · (Σ q·w − zero · Σ q)   with x rounded to step·q, for q from -127 to 127
 *
 * The weights stay as they are stored, in 32-bit *words*, and a lane holds one word of one column. A dot product
 * instruction sees a lane as `group` parts, each of which holds several *fields*. One shift and mask picks the same field
 * of every part. For 4-bit weights in groups of four, the terms of a word are:
 *
 *            part 3  part 2  part 1  part 0
 *           ┌───┬───┬───┬───┬───┬───┬───┬───┐
 *           │ 7 │ 6 │ 5 │ 4 │ 3 │ 2 │ 1 │ 0 │     field 0 has terms 0, 2, 4 and 6, and field 1 has the others
 *           └───┴───┴───┴───┴───┴───┴───┴───┘
 *
 * So each row of rounded activations is dealt into *planes*, one for each field, which then meet the weights in order.
 */

export const WORD_BITS = 32;

/** The fields in one part of a lane. */
export const fieldsPerPart = (bits: number, group: number): number => WORD_BITS / group / bits;
