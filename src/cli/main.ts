#!/usr/bin/env node
/** The `tensorkiln` executable. */

import { execute } from "./commands.ts";

// A reader such as `head` may close the pipe early, which is no failure.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));

process.exitCode = await execute(process.argv.slice(2), process.stdout, process.stderr);
