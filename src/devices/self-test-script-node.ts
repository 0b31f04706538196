/**
 * The script of the self-test's child process. In the package, the build has put here `cli/self-test-main.ts` with all that it
 * imports, so that it survives a user's bundler.
 */

export function selfTestScript(): string {
  const [loader, main] = [import.meta.resolve("tsx/esm/api"), new URL("../cli/self-test-main.ts", import.meta.url)];
  return `import(${JSON.stringify(loader)}).then(({ register }) => (register(), import(${JSON.stringify(main)})))`;
}
