/**
 * A graph network finds the communities of a random graph. A node's own features say little about its community, so the
 * network has to listen to its neighbours: it takes their mean with scatterAdd and their maximum with scatterMax.
 */

import * as tk from "tensorkiln";

const NODES = 1200;
const CLASSES = 4;
const EDGES = 12 * NODES;
const FEATURES = 8;
const HIDDEN = 32;
/** The share of edges that are drawn within a community. The rest go anywhere. */
const LOYALTY = 0.75;
/** Training sees the labels of the first nodes only. */
const LABELLED = 240;
const STEPS = 100;

const keys = tk.random.split(tk.random.key(0), 8);

// Node i is in community i mod CLASSES.
const labels = tk.arange(NODES).remainder(CLASSES);
const features = labels.oneHot(FEATURES).add(tk.random.normal(keys[0], [NODES, FEATURES], { std: 1.2 }));
const sources = tk.random.randint(keys[1], EDGES, 0, NODES);
const strangers = tk.random.randint(keys[2], EDGES, 0, NODES);
const fellows = strangers.sub(strangers.remainder(CLASSES)).add(sources.remainder(CLASSES));
const targets = tk.where(tk.random.bernoulli(keys[3], EDGES, LOYALTY), fellows, strangers);
const degrees = tk.ones(NODES).scatterAdd(0, targets, 1).expandDims(1);

/** Each node's state beside the mean and the maximum of its own and its neighbours'. The messages are never stored. */
function listen(h: tk.Tensor): tk.Tensor {
  const messages = h.indexSelect(0, sources);
  const at = targets.expandDims(1).broadcastTo([EDGES, h.size(1)]);
  return tk.concat([h, h.scatterAdd(0, at, messages).div(degrees), h.scatterMax(0, at, messages)], 1);
}

const layer = (key: tk.Tensor, inputs: number, outputs: number) => ({
  weight: tk.random.normal(key, [outputs, inputs], { std: 0.5 / Math.sqrt(inputs) }),
  bias: tk.zeros(outputs),
});

let parameters = [layer(keys[4], 3 * FEATURES, HIDDEN), layer(keys[5], 3 * HIDDEN, CLASSES)];
type Parameters = typeof parameters;

function predict([first, second]: Parameters, own: tk.Tensor = features): tk.Tensor {
  const hidden = listen(own).linear(first.weight, first.bias).relu();
  return listen(hidden).linear(second.weight, second.bias);
}

const loss = (p: Parameters): tk.Tensor =>
  predict(p)
    .slice([0, LABELLED])
    .crossEntropy(labels.slice([0, LABELLED]));
const accuracy = (scores: tk.Tensor): string =>
  `${(100 * Number(scores.argmax(1).equal(labels).slice([LABELLED]).mean())).toFixed(1)}%`;

const optimizer = tk.adamW({ learningRate: 0.01, weightDecay: 0.5 });
const train = tk.jit((p: Parameters, state: tk.OptimizerState) => {
  const [value, gradients] = tk.valueAndGrad(loss)(p);
  return [value, ...optimizer.update(p, gradients, state)] as const;
});

console.log(
  `A node's own features name the community of ${accuracy(features.slice(null, [0, CLASSES]))} of the others.`,
);
let state = optimizer.init(parameters);
for (let step = 1; step <= STEPS; step++) {
  let value: tk.Tensor;
  [value, parameters, state] = train(parameters, state);
  if (step % 20 !== 0) continue;
  console.log(
    `step ${step}: loss ${Number(value).toFixed(3)}, unlabelled nodes right ${accuracy(predict(parameters))}`,
  );
}

// A name that ends in .onnx or .tkp may follow the command.
if (process.argv[2])
  await tk
    .trace(({ own }) => ({ scores: predict(parameters, own) }), { own: { shape: [NODES, FEATURES] } })
    .save(process.argv[2]);
