/** In the package, the build has put a digest of the source in the place of this file. */

/** A page that was bundled straight from the source cannot tell its release, so it shares no entry with another page. */
export const RELEASE: string = String(Math.random());
