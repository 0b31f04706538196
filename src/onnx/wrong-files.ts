/** Names the files that people load by mistake for a model. */

/** Each pattern is tried on the start of the file, read as Latin-1. */
type Causes = readonly (readonly [RegExp, string])[];

const FAILED_DOWNLOADS: Causes = [
  [/^$/, "it is empty"],
  [
    /^(ï»¿)?version https:\/\/git-lfs/,
    "it is a Git LFS pointer. Run `git lfs pull`, or download the file that it stands for",
  ],
  [
    /^(ï»¿)?\s*<(!doctype|html|head|body|!--|\?xml)/i,
    "it is an HTML page. The download probably saved a web page, and not the file that the page shows",
  ],
];

const WRONG_FILES: Causes = [
  ...FAILED_DOWNLOADS,
  // biome-ignore-start lint/suspicious/noControlCharactersInRegex: these are the formats' magic numbers
  [
    /^PK\x03\x04.*(\.pkl|\/version|\/byteorder)|^\x80[\x02-\x05]/s,
    "it is a PyTorch checkpoint or another pickle. Export the model with torch.onnx.export",
  ],
  [/^PK\x03\x04/, "it is a ZIP archive. Unpack it"],
  [/^\x1f\x8b/, "it is compressed with gzip. Unpack it"],
  [/^.{4}\0{4}\{/s, "it is a safetensors file, which holds weights and no graph"],
  // biome-ignore-end lint/suspicious/noControlCharactersInRegex: the end of them
  [/^GGUF/, "it is a GGUF file"],
  [/^.{4}ORTM/s, "it is in ONNX Runtime's own .ort format. Load the .onnx file that it was made from"],
  [/^.{4}TFL3/s, "it is a TensorFlow Lite model"],
  [/^(ï»¿)?\s*[{[]\s*["{[]/, "it is JSON text"],
];

/** Far enough to see the first name in a ZIP archive. */
export const HEAD_BYTES = 512;

function identify(causes: Causes, bytes: Uint8Array): string | undefined {
  const head = String.fromCharCode(...bytes.subarray(0, HEAD_BYTES));
  return causes.find(([pattern]) => pattern.test(head))?.[1];
}

export const identifyWrongFile = (bytes: Uint8Array): string | undefined => identify(WRONG_FILES, bytes);

/** Only the causes that befall files of every kind. */
export const identifyFailedDownload = (bytes: Uint8Array): string | undefined => identify(FAILED_DOWNLOADS, bytes);
