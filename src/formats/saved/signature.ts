/** Tells the two forms of a saved program from other files, without loading the code that reads them. */

import { startsWith } from "../bytes.ts";

/** As in PNG, a transfer that strips the high bit or converts line ends spoils the signature. */
export const SIGNATURE: Uint8Array = Uint8Array.from("\x89TKP\r\n\x1a\n", (character) => character.charCodeAt(0));

/** Enough of a file to tell its form. */
export const OPENING_BYTES = 256;

export const isBinaryProgram = (opening: Uint8Array): boolean => startsWith(opening, SIGNATURE.subarray(0, 4));

/** A JSON object, or one inside a JSON string, which is what `JSON.stringify(program)` gives. */
export const isJsonText = (opening: string): boolean => /^\s*"?\{(\s|\\n)*\\?"/.test(opening.slice(0, OPENING_BYTES));
