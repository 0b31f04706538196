/** An HTTP server on the loopback interface, until the test ends. */

import { createServer } from "node:http";
import { onTestFinished } from "vitest";

/** `answer` gets a file's name and the response. Gives a function from a name to its URL. */
export async function listen(answer) {
  const server = createServer((request, response) => {
    response.setHeader("connection", "close");
    answer(decodeURIComponent(new URL(request.url, "http://localhost").pathname.slice(1)), response);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => server.close().closeAllConnections());
  return (name) => `http://127.0.0.1:${server.address().port}/${name}`;
}
