import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { refusal } from "../scratch.ts";
import { ints } from "./harness.ts";

const x = tk.zeros([2, 3]);
const any = (value: unknown) => value as never;

test.each<[() => unknown, string]>([
  [() => x.add(tk.zeros([4])), "shape: add: cannot broadcast [2, 3] with [4]"],
  [() => x.matmul(x), "shape: matmul: cannot multiply float32[2, 3] by float32[2, 3]"],
  [() => x.reshape([4, -1]), "shape: reshape: float32[2, 3] cannot become [4, -1]"],
  [() => x.reshape([5]), "shape: reshape(float32[2, 3]): cannot become [5]"],
  [() => x.sum(2), "shape: sum: axis 2 is out of range for float32[2, 3]"],
  [() => x.mean([0, -2]), "shape: mean: [0, -2] repeats an axis of float32[2, 3]"],
  [() => x.softmax(-3), "shape: softmax: axis -3 is out of range for float32[2, 3]"],
  [() => x.size(5), "shape: size: axis 5 is out of range for float32[2, 3]"],
  [() => x.squeeze(0), "shape: squeeze: the size of axis 0 of float32[2, 3] is not 1"],
  [() => x.narrow(1, 2, 2), "shape: narrow: 2 elements from 2 do not lie on axis 1 of float32[2, 3]"],
  [() => x.slice(2), "index: slice: index 2 is out of range for an axis of size 2"],
  [() => x.slice([0, 2, 0]), "argument: slice: a step must be a whole number other than 0, not 0"],
  [() => x.item(), "shape: item: float32[2, 3] does not have exactly one element"],
  [() => x.topk(4), "shape: topk: axis -1 of float32[2, 3] cannot give 4 elements"],
  [() => tk.zeros([0]).argmax(0), "shape: argmax: axis 0 of float32[0] is empty"],
  [() => tk.concat([x, x.transpose()]), "shape: concat: float32[2, 3] and float32[3, 2] differ beside axis 0"],
  [() => tk.zeros([1.5]), "shape: zeros: a size must be a whole number or x.size(axis), not 1.5"],
  [() => tk.ones([-2]), "shape: ones: [-2] is not a shape"],
  [() => tk.tensor([[1, 2], [3]]), "shape: tensor: an array of 1 at depth 1 does not fit [2, 2]"],
  [() => tk.tensor([1, 2, 3], { shape: [2, 2] }), "shape: tensor: float32[3] does not fill the shape [2, 2]"],
  [() => tk.tensor(any(["1"])), 'argument: tensor: "1" is not a tensor, a number or an array of numbers'],
  [() => x.add(any(undefined)), "argument: add: undefined is not a tensor, a number or an array of numbers"],
  [() => x.astype(any("float")), 'dtype: astype: "float" is not a dtype'],
  [() => x.astype("uint8").add(256), "dtype: add: 256 does not fit in uint8"],
  [() => x.astype("uint64").add(ints(1)), "dtype: add: no dtype holds both uint64 and int32"],
  [() => x.bitwiseAnd(1), "dtype: bitwiseAnd: and(float32[2, 3], float32[2, 3]): is not defined for float32"],
  [
    () => tk.where(x, 1, 0),
    "dtype: where: select(float32[2, 3], float32[2, 3], float32[2, 3]): the condition must be bool",
  ],
  [() => x.indexSelect(0, tk.tensor([0])), "dtype: indexSelect: the indices must be integers, not float32[1]"],
  [
    () => x.indexSelect(0, [[0]]),
    "shape: indexSelect: the indices into float32[2, 3] must have rank 1, not int32[1, 1]",
  ],
  [
    () => x.gather(1, [[0], [0], [0]]),
    "shape: gather: the indices int32[3, 1] are longer than float32[2, 3] on axis 0",
  ],
  [
    () => x.scatterMax(1, [[0], [0]], x),
    "shape: scatterMax: the indices int32[2, 1] and the values float32[2, 3] differ",
  ],
  [() => x.indexPut(0, [0], x), "shape: indexPut: cannot broadcast float32[2, 3] to [1, 3]"],
  [() => tk.einsum("ij,jk->il", x, x), 'argument: einsum "ij,jk->il" of float32[2, 3], float32[2, 3]: each letter'],
  [
    () => tk.conv1d(tk.zeros([1, 2, 5]), tk.zeros([4, 3, 2])),
    "shape: conv1d: conv: the weight float32[4, 3, 2] needs 3 channels",
  ],
  [() => x.maxPool1d(4), "shape: maxPool1d: maxPool: the window [4] does not fit float32[2, 3]"],
  [() => tk.jit((y: tk.Tensor) => y.add(y.transpose()))(x), "shape: add: cannot broadcast [2, 3] with [3, 2]"],
  [() => tk.grad((y: tk.Tensor) => y)(x), "shape: grad: the function must return a float scalar, not float32[2, 3]"],
  [() => tk.grad((y: tk.Tensor) => y.mean())(ints([1])), "dtype: grad: cannot differentiate by int32[1]"],
  [() => tk.jvp(tk.exp, [x], [tk.zeros([2])]), "shape: jvp: the tangent of float32[2, 3] is float32[2]"],
  [() => tk.vjp(tk.exp, x)[1](tk.zeros([2])), "shape: vjp: float32[2] cannot be a derivative of float32[2, 3]"],
  [() => tk.jit(async (y: tk.Tensor) => y)(x), "argument: jit: the function must not be async"],
  [() => tk.random.uniform(x), "dtype: random.uniform: a key is a uint32[2], not float32[2, 3]"],
  [() => x.sum(1, any({ keepdim: true })), 'argument: sum: there is no option "keepdim"; the options are keepdims'],
  [() => x.sum(0, any(1)), "argument: sum: the options must be { keepdims }, not 1"],
  [() => x.sum(any({ axis: 1 })), "argument: sum: an axis must be a number, not object"],
  [() => x.var(1, any({ correction: "1" })), 'argument: var: correction must be a number, not "1"'],
  [() => x.sort(1, any(true)), "argument: sort: the options must be { descending }, not true"],
  [() => x.gelu(any({ approximate: true })), "argument: gelu: approximate must be one of none, tanh, not true"],
  [() => x.layerNorm(any([3])), "argument: layerNorm: the options must be { weight, bias, eps, axis }, not [3]"],
  [
    () => x.conv1d(x, any(x)),
    "argument: conv1d: the options must be { stride, dilation, padding, bias, groups }, not Tensor",
  ],
  [() => x.maxPool1d(2, any({ strides: 1 })), 'argument: maxPool1d: there is no option "strides"'],
  [() => Reflect.apply(x.reshape, x, [-1, 2]), "argument: reshape: give the list as one array, as in reshape([-1, 2])"],
  [() => Reflect.apply(x.flip, x, [0, 1]), "argument: flip: give the list as one array, as in flip([0, 1])"],
  [() => tk.zeros(2, any(3)), "argument: zeros: the options must be { dtype, device }, not 3"],
  [() => tk.tensor([1, 2], any([2, 1])), "argument: tensor: the options must be { dtype, device, shape }, not [2, 1]"],
  [() => tk.vmap(tk.exp, any({ in_axes: 1 })), 'argument: vmap: there is no option "in_axes"'],
  [() => tk.grad(tk.exp, any(1)), "argument: grad: the options must be { argnums, hasAux }, not 1"],
  [
    () => tk.loop(any({ init: x, over: { x: { tensor: x, reversed: true } }, body: tk.exp })),
    'argument: loop: over.x: there is no option "reversed"',
  ],
  [() => tk.mapTensors(any({ x }), tk.exp), "argument: mapTensors: the first argument must be a function"],
  [() => tk.adamW(any({ lr: 1 })), 'argument: adamW: there is no option "lr"'],
  [() => tk.adamW(any({ betas: 0.9 })), "argument: adamW: betas must be two numbers from 0 up to 1, not 0.9"],
  [
    () => tk.random.uniform(tk.random.key(0), [2], any({ max: 9 })),
    'argument: random.uniform: there is no option "max"',
  ],
  [
    () => tk.random.randint(tk.random.key(0), [2], 0, 257, { dtype: "uint8" }),
    "dtype: random.randint: the integers from 0 up to 257 do not fit in uint8",
  ],
  [
    () => tk.load("model.onnx", any("wasm")),
    'argument: load: the options must be { device, threads, memoryLimit, onProgress, signal, externalData, seed, tune, roundProducts }, not "wasm"',
  ],
])("%s", async (act, message) => {
  expect(await refusal(act)).toContain(message);
  expect(x.add(1).sum().item()).toBe(6);
});
