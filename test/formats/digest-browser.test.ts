import { expect, test } from "vitest";
import * as browser from "../../src/formats/saved/digest-browser.ts";
import * as node from "../../src/formats/saved/digest-node.ts";
import * as browserSha from "../../src/formats/sha256-browser.ts";
import * as nodeSha from "../../src/formats/sha256-node.ts";

test.each([0, 1, 2, 3, 64, 1000, 70_001])("a browser's digests of %i bytes are Node's", (length) => {
  const bytes = new Uint8Array(length + 3).map((_, i) => i * i + length).subarray(3);
  const digests = ({ crc32, sha256, toBase64, fromBase64 }) => {
    const text = toBase64(bytes);
    const cut = [0, 1, 2, 3].map((lost) => fromBase64(text.slice(0, text.length - lost)).join());
    return [
      crc32([bytes, bytes.subarray(1), bytes]),
      sha256([bytes, bytes.subarray(1)]),
      sha256(`é${text}`),
      text,
      cut,
    ];
  };
  expect(digests({ ...browser, ...browserSha })).toEqual(digests({ ...node, ...nodeSha }));
});
