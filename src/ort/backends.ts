/** Back ends that a client brings. A session is theirs only if its first provider names one. */

import { type Backend, InferenceSession, registerBackend as register } from "onnxruntime-common";

export const registered: Map<string, (...args: never[]) => Promise<InferenceSession>> = new Map();

export function registerBackend(name: string, backend: Backend, priority: number): void {
  register(name, backend, priority);
  registered.set(name, InferenceSession.create);
}
