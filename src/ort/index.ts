/** `tensorkiln/ort`: the API of onnxruntime-node and onnxruntime-web. */

import * as common from "onnxruntime-common";
import { listDevices } from "../devices/devices.ts";
import { registerBackend } from "./backends.ts";
import { env } from "./env.ts";
import type { SessionOptions as OwnSessionOptions } from "./options.ts";
import { Session } from "./session.ts";

export type {
  Backend,
  Env,
  InferenceSessionFactory,
  OnnxValue,
  TensorConstructor,
  TypedTensor,
} from "onnxruntime-common";
export { Tensor } from "onnxruntime-common";
export { registerBackend } from "./backends.ts";
export { env } from "./env.ts";
export type { SessionOptions } from "./options.ts";

export const InferenceSession: common.InferenceSessionFactory & {
  create(model: string | Uint8Array | ArrayBufferLike, options?: OwnSessionOptions): Promise<InferenceSession>;
} = Session;
export type InferenceSession = common.InferenceSession;

export declare namespace InferenceSession {
  type ExecutionProviderConfig = common.InferenceSession.ExecutionProviderConfig;
  type ExecutionProviderName = common.InferenceSession.ExecutionProviderName;
  type ExecutionProviderOption = common.InferenceSession.ExecutionProviderOption;
  type FeedsType = common.InferenceSession.FeedsType;
  type FetchesType = common.InferenceSession.FetchesType;
  type NonTensorValueMetadata = common.InferenceSession.NonTensorValueMetadata;
  type NullableOnnxValueMapType = common.InferenceSession.NullableOnnxValueMapType;
  type OnnxValueMapType = common.InferenceSession.OnnxValueMapType;
  type ReturnType = common.InferenceSession.ReturnType;
  type RunOptions = common.InferenceSession.RunOptions;
  type SessionOptions = OwnSessionOptions;
  type TensorValueMetadata = common.InferenceSession.TensorValueMetadata;
  type ValueMetadata = common.InferenceSession.ValueMetadata;
}

/** The names that `executionProviders` can take on this machine. A GPU is among them once it has been opened. */
export function listSupportedBackends(): { name: string; bundled: boolean }[] {
  const available = listDevices().flatMap(({ name, available }) => (available ? name : []));
  return ["cpu", ...available].map((name) => ({ name, bundled: true }));
}

/** onnxruntime-node is a CommonJS module, so many of its clients import it by default. */
export default { InferenceSession, Tensor: common.Tensor, env, listSupportedBackends, registerBackend };
