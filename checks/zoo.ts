/**
 * `npm run check:zoo -- [--device NAME] [--only PATTERN]`: speech, vision and language models agree with
 * onnxruntime-node on real input. It needs the hub, the registry, espeak-ng, and the files that
 * scripts/export_models.py writes.
 */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { mock } from "node:test";
import { parseArgs } from "node:util";
import * as peer from "onnxruntime-node";
import * as ours from "tensorkiln/ort";
import { relativeError } from "../bench/agreement.ts";
import {
  EXPORTED,
  floats,
  images,
  integers,
  LINES,
  MODELS,
  type PlainTensor,
  readJson,
  type Tensors,
  tokenizerOf,
} from "../bench/models.ts";
import { download } from "../examples/hub.ts";
import { openDevice } from "../src/devices/devices.ts";
import type { Image } from "../src/image/image.ts";
import { scratch, shell } from "./project.ts";
import { inTurn, type Run, withSessions } from "./sessions.ts";
import { likeness, logMel, phonemes, speak } from "./speech.ts";

const TOLERANCE = 1e-3;
const LEAST_COSINE = 0.99;
const SPOKEN = ["Open the door on Monday.", "The weather is cold today, so we will stay at home and read."];

const { values: options } = parseArgs({
  options: {
    device: { type: "string", default: "cpu" },
    only: { type: "string", default: "" },
    exported: { type: "string", default: EXPORTED },
  },
});

/** What a scenario saw. Each runtime drives it alone, so a state or a token that is fed back is that runtime's own. */
interface Outcome {
  readonly outputs: readonly Tensors[];
  /** In words. It shows that the model did something, and must be the same on both runtimes. */
  readonly summary: string;
}

interface Scenario {
  readonly play: (open: (path: string) => Promise<Run>) => Promise<Outcome>;
  readonly mostCompilations: number;
  /** How a run's outputs must agree with the peer's. To `TOLERANCE` by default. */
  readonly agrees?: (actual: Tensors, expected: Tensors) => boolean;
}

const row = (ids: readonly number[]): PlainTensor => integers([1, ids.length], (i) => ids[i]);
const valuesOf = ({ data }: PlainTensor): Float32Array => data as Float32Array;

/** The greatest entry of the last row. */
function best(logits: PlainTensor): number {
  const last = valuesOf(logits).subarray(-logits.dims[logits.dims.length - 1]);
  return last.reduce((winner, value, i) => (value > last[winner] ? i : winner), 0);
}

function cosine(a: Float32Array, b: Float32Array): number {
  const dot = (x: Float32Array, y: Float32Array): number => x.reduce((sum, value, i) => sum + value * y[i], 0);
  return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
}

const silero = (rate: number): Scenario => ({
  mostCompilations: 1,
  async play(open) {
    const [run, samples, hop] = [await open(await MODELS.silero()), speak(SPOKEN[1], rate), (rate * 32) / 1000];
    const outputs: Tensors[] = [];
    for (let start = 0; start + (hop * 9) / 8 <= samples.length; start += hop) {
      const state = outputs.at(-1)?.stateN ?? floats([2, 1, 128], () => 0);
      outputs.push(
        await run({
          input: floats([1, (hop * 9) / 8], (i) => samples[start + i]),
          state,
          sr: integers([], () => rate),
        }),
      );
    }
    const voiced = outputs.filter(({ output }) => valuesOf(output)[0] > 0.5).length;
    assert(voiced > outputs.length / 2 && voiced < outputs.length, "Silero does not tell the speech from the silence");
    // The probabilities are one tensor, since the peer's sigmoid has only three digits for those of silence.
    const probabilities = floats([outputs.length], (i) => valuesOf(outputs[i].output)[0]);
    const states: Tensors[] = outputs.map(({ stateN }) => ({ stateN }));
    return {
      outputs: states.with(-1, { ...states[states.length - 1], probabilities }),
      summary: `${voiced} of ${outputs.length} frames are speech`,
    };
  },
});

const minilmInt8: Scenario = {
  mostCompilations: 1,
  agrees: (actual, expected) =>
    cosine(valuesOf(actual.last_hidden_state), valuesOf(expected.last_hidden_state)) > LEAST_COSINE,
  async play(open) {
    const [run, tokenizer] = [await open(await MODELS.minilmInt8()), await tokenizerOf("Xenova/all-MiniLM-L6-v2")];
    const calls = ["How hot does pottery get?", ...LINES, SPOKEN[1]].map((text) => {
      const { ids } = tokenizer.encode(text);
      return { input_ids: row(ids), attention_mask: row(ids.map(() => 1)), token_type_ids: row(ids.map(() => 0)) };
    });
    const outputs = await inTurn(run, calls);
    const [query, ...texts] = outputs.map(({ last_hidden_state: states }) => {
      const total = new Float32Array(states.dims[2]);
      for (const [i, value] of valuesOf(states).entries()) total[i % total.length] += value;
      return total;
    });
    return {
      outputs,
      summary: `ranking ${[...texts.keys()].sort((a, b) => cosine(query, texts[b]) - cosine(query, texts[a]))}`,
    };
  },
};

const exported = (name: string, exporter: string): string => join(options.exported, `${name}-${exporter}.onnx`);

const resnet = (exporter: string): Scenario => ({
  mostCompilations: 2,
  async play(open) {
    const pictures = [
      await images([LINES], 224, 224),
      await images([LINES], 173, 301),
      await images([LINES, [LINES[0]]], 97, 131),
    ];
    const outputs = await inTurn(
      await open(exported("resnet18", exporter)),
      pictures.map(({ x }) => ({ image: x })),
    );
    return { outputs, summary: `classes ${outputs.map(({ logits }) => best(logits))}` };
  },
});

/** One compilation is for the prompt, with its empty cache, and one for all the tokens after it. */
const gpt = (exporter: string): Scenario => ({
  mostCompilations: 2,
  async play(open) {
    const [run, tokenizer] = [await open(exported("distilgpt2", exporter)), await tokenizerOf("distilbert/distilgpt2")];
    const { ids } = tokenizer.encode("The capital of France is a city that");
    const outputs: Tensors[] = [];
    while (outputs.length < 12) {
      const past = outputs.at(-1)?.present;
      outputs.push(
        await run({ tokens: row(past ? ids.slice(-1) : ids), past: past ?? floats([6, 2, 1, 12, 0, 64], () => 0) }),
      );
      ids.push(best(outputs[outputs.length - 1].logits));
    }
    return { outputs, summary: JSON.stringify(tokenizer.decode(ids)) };
  },
});

/** Start of transcript, English, transcribe, no timestamps; and end of text. */
const WHISPER = { repo: "openai/whisper-tiny", prompt: [50258, 50259, 50359, 50363], end: 50257 };

const whisper = (exporter: string): Scenario => ({
  mostCompilations: 2,
  async play(open) {
    const [encode, decode] = [
      await open(exported("whisper-encoder", exporter)),
      await open(exported("whisper-decoder", exporter)),
    ];
    const { mel_filters } = await readJson<{ mel_filters: number[][] }>(WHISPER.repo, "preprocessor_config.json");
    const outputs = [await encode({ features: logMel(speak(SPOKEN[0], 16_000), mel_filters) })];
    const ids = [...WHISPER.prompt];
    while (ids.at(-1) !== WHISPER.end && ids.length < 24) {
      outputs.push(await decode({ tokens: row(ids), audio: outputs[0].audio }));
      ids.push(best(outputs[outputs.length - 1].logits));
    }
    return {
      outputs,
      summary: JSON.stringify((await tokenizerOf(WHISPER.repo)).decode(ids, { skip_special_tokens: true })),
    };
  },
});

const samplesOf = (outputs: readonly Tensors[]): Outcome => ({
  outputs,
  summary: `${outputs.map((output) => Object.values(output)[0].data.length).join(" and ")} samples`,
});

const piper: Scenario = {
  mostCompilations: 1,
  async play(open) {
    const [repo, file] = ["rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"];
    const { phoneme_id_map: codes } = await readJson<{ phoneme_id_map: Record<string, number[]> }>(
      repo,
      `${file}.json`,
    );
    const calls = SPOKEN.map((text) => {
      const ids = [...["^", ...phonemes(text)].flatMap((symbol) => [...codes[symbol], ...codes._]), ...codes.$];
      // The scales are of the noise, the length, and the noise in the durations.
      return {
        input: row(ids),
        input_lengths: integers([1], () => ids.length),
        scales: floats([3], (i) => Number(i === 1)),
      };
    });
    return samplesOf(await inTurn(await open(await download(repo, file)), calls));
  },
};

/** In decibels. */
const [MOST_GAIN, MOST_DISTANCE] = [0.6, 3.5];
const STYLE_SIZE = 256;

/** A voice has a style for each length of text. The voices come with Kokoro's own client. */
function voiceOf(name: string): Float32Array {
  const archive = shell(scratch, "npm", "pack", "--silent", "--prefer-offline", "kokoro-js@1.2.1").trim();
  const file = `package/voices/${name}.bin`;
  shell(scratch, "tar", "xzf", archive, file);
  return new Float32Array(Uint8Array.from(readFileSync(join(scratch, file))).buffer);
}

/**
 * Its vocoder reads phases that rounding decides, so the peer's own waveform changes with its optimisation level. What can
 * be compared is how the two sound.
 */
const kokoro = (voice: string): Scenario => ({
  mostCompilations: 1,
  agrees(actual, expected) {
    const { gain, distance } = likeness(valuesOf(actual.waveform), valuesOf(expected.waveform));
    console.log(`     ${voice}: gain ${gain.toFixed(2)} dB, log-spectral distance ${distance.toFixed(2)} dB`);
    return Math.abs(gain) <= MOST_GAIN && distance <= MOST_DISTANCE;
  },
  async play(open) {
    const [repo, styles] = ["onnx-community/Kokoro-82M-v1.0-ONNX", voiceOf(voice)];
    const { model } = await readJson<{ model: { vocab: Record<string, number> } }>(repo, "tokenizer.json");
    const calls = SPOKEN.map((text) => {
      const ids = phonemes(text).flatMap((symbol) => model.vocab[symbol] ?? []);
      return {
        input_ids: row([0, ...ids, 0]),
        style: floats([1, STYLE_SIZE], (i) => styles[ids.length * STYLE_SIZE + i]),
        speed: floats([1], () => 1),
      };
    });
    return samplesOf(await inTurn(await open(await download(repo, "onnx/model.onnx")), calls));
  },
});

const SCENARIOS: readonly (readonly [string, Scenario])[] = [
  ["Silero VAD at 8 kHz", silero(8000)],
  ["Silero VAD at 16 kHz", silero(16_000)],
  ["int8 MiniLM", minilmInt8],
  ...["torchscript", "dynamo"].flatMap((exporter) =>
    Object.entries({ "ResNet-18": resnet, "DistilGPT-2": gpt, "Whisper tiny": whisper }).map(
      ([name, scenario]) => [`${name}, ${exporter}`, scenario(exporter)] as const,
    ),
  ),
  ["Piper", piper],
  ...["af_heart", "am_michael"].map((voice) => [`Kokoro, ${voice}`, kokoro(voice)] as const),
];

/** A first compilation may send such an image ahead of its own. */
const isForPacking = (image: Image): boolean =>
  image.kind === "cpu" && image.plan.holds !== undefined && image.plan.outputs.length === 0;

const compile = mock.method(openDevice(options.device), "load");
for (const [name, scenario] of SCENARIOS.filter(([title]) => new RegExp(options.only, "i").test(title))) {
  const expected = await withSessions(peer, "cpu", 1, scenario.play);
  compile.mock.resetCalls();
  const actual = await withSessions(ours, options.device, 2, scenario.play);
  const pairs = expected.outputs.map((wanted, i) => [actual.outputs[i] ?? {}, wanted] as const);
  const error = Math.max(...pairs.map(([got, wanted]) => relativeError(got, wanted)));
  const { mostCompilations, agrees = () => error < TOLERANCE } = scenario;
  const compilations = compile.mock.calls.filter(({ arguments: [image] }) => !isForPacking(image)).length;
  const same = actual.summary === expected.summary;
  const passed = same && compilations <= mostCompilations && pairs.every(([got, wanted]) => agrees(got, wanted));
  const summary = same ? actual.summary : `${actual.summary}, where the peer has ${expected.summary}`;
  console.log(
    `${passed ? "ok  " : "FAIL"} ${name}: relative error ${error.toExponential(1)} in ${pairs.length} runs, compiled ${compilations}×; ${summary}`,
  );
  if (!passed) process.exitCode = 1;
}
