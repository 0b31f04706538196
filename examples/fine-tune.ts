/**
 * Fine-tunes MiniLM with a low-rank update (LoRA), so that a potter's words land beside their meanings. The model's weights stay
 * as they are, and each chosen matrix gets the product of two thin ones added. The result is saved as an ONNX model.
 */

import { Command } from "commander";
import * as tk from "tensorkiln";
import { directions, encode, FILES, fetchModel, readTokenizer, reportFailure } from "./minilm.ts";

const RANK = 4;
/** Of the layers' square matrices, which are those of attention, the last ones are tuned. */
const TUNED_MATRICES = 8;
/** Sharpens the cosines into logits. */
const SHARPNESS = 20;

const PAIRS = [
  ["grog", "crushed fired clay"],
  ["slip", "clay thinned with water"],
  ["bisque", "a pot after its first firing"],
  ["wedging", "kneading the air out of clay"],
  ["crazing", "fine cracks in a glaze"],
  ["bat", "a plate that sits on the wheel"],
  ["cone", "a gauge that bends in the heat"],
  ["rib", "a flat tool for smoothing walls"],
];

const command = new Command("npm run example:fine-tune --")
  .option("--output <file>", "where to save the model", "minilm-pottery.onnx")
  .option("--steps <count>", "the steps of training", Number, 20)
  .option("--model <folder>", `a local copy of the model: a folder with ${FILES.join(", ")}`)
  .parse();
const options = command.opts<{ output: string; steps: number; model?: string }>();

type Update = Record<string, { down: tk.Tensor; up: tk.Tensor }>;

async function main(): Promise<void> {
  const paths = await fetchModel(options.model);
  const program = await tk.load(paths.model);
  const feeds = encode(await readTokenizer(paths), PAIRS.flat());
  const answers = tk.arange(PAIRS.length);

  const { weights } = program;
  const isSquare = ({ shape }: tk.Tensor): boolean => shape.length === 2 && shape[0] === shape[1];
  const names = Object.keys(weights)
    .filter((name) => isSquare(weights[name]))
    .slice(-TUNED_MATRICES);
  const keys = tk.random.split(tk.random.key(0), names.length);
  let update: Update = Object.fromEntries(
    names.map((name, i) => {
      const [size] = weights[name].shape;
      return [
        name,
        { down: tk.random.normal(keys[i], [size, RANK], { std: size ** -0.5 }), up: tk.zeros([RANK, size]) },
      ];
    }),
  );
  const merged = (u: Update): Record<string, tk.Tensor> =>
    Object.fromEntries(names.map((name) => [name, weights[name].add(u[name].down.matmul(u[name].up))]));

  /** Of each word with each meaning. */
  const cosines = ({ last_hidden_state }: Record<string, tk.Tensor>): tk.Tensor => {
    const [words, meanings] = directions(last_hidden_state, feeds.attention_mask)
      .reshape([PAIRS.length, 2, -1])
      .unstack(1);
    return words.matmul(meanings.transpose());
  };
  const report = async (when: string, model: tk.Program): Promise<void> => {
    const right = cosines(await model.run(feeds))
      .argmax(1)
      .equal(answers)
      .sum();
    console.log(`${when}, ${right.item()} of ${PAIRS.length} words are nearest to their own meanings.`);
  };

  const loss = (u: Update): tk.Tensor =>
    cosines(program.call(feeds, { weights: merged(u) }))
      .mul(SHARPNESS)
      .crossEntropy(answers);
  const optimizer = tk.adamW({ learningRate: 0.01 });
  const train = tk.jit((u: Update, state: tk.OptimizerState) => {
    const [value, gradients] = tk.valueAndGrad(loss)(u);
    return [value, ...optimizer.update(u, tk.clipGradNorm(gradients, 1)[0], state)] as const;
  });

  await report("Before", program);
  let state = optimizer.init(update);
  for (let step = 1; step <= options.steps; step++) {
    let value: tk.Tensor;
    [value, update, state] = train(update, state);
    if (step % 5 === 0) console.log(`step ${step}: loss ${value.item().toFixed(4)}`);
  }
  await program.withWeights(merged(update)).save(options.output);
  await report(`In ${options.output}`, await tk.load(options.output));
}

await main().catch(reportFailure);
