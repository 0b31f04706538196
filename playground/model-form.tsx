/** Choosing a model file, and the shapes and values of the inputs that are made up for it. */

import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import { formatBytes } from "../src/formats/quantities.ts";
import type { DeclaredInput, InputSetting, ModelSource } from "./messages.ts";

interface ModelFormProps {
  readonly model: ModelSource | undefined;
  readonly declared: readonly DeclaredInput[];
  open(files: FileList | null): void;
  change(model: ModelSource): void;
  run(): void;
}

export function ModelForm({ model, declared, open, change, run }: ModelFormProps): JSX.Element {
  const picker = useRef<HTMLInputElement>(null);
  const field = (source: ModelSource, name: string, key: keyof InputSetting, placeholder: string): JSX.Element => {
    const setting = source.settings.get(name) ?? { shape: "", fill: "" };
    const edit = (text: string): void =>
      change({ ...source, settings: new Map(source.settings).set(name, { ...setting, [key]: text }) });
    return (
      <td>
        <input
          aria-label={`${key === "shape" ? "Shape" : "Value"} of ${name}`}
          placeholder={placeholder}
          value={setting[key]}
          onInput={({ currentTarget }) => edit(currentTarget.value)}
          onKeyDown={({ key: pressed }) => pressed === "Enter" && run()}
        />
      </td>
    );
  };
  return (
    <div class="model">
      <div class={model ? "drop" : "drop waiting"}>
        <p>
          {model ? (
            <>
              <strong>{model.files[0].name}</strong> <small>{formatBytes(model.files[0].size)}</small>
            </>
          ) : (
            "Drop an ONNX model here, with its external data files if it has any. It never leaves this computer."
          )}
        </p>
        <button type="button" onClick={() => picker.current?.click()}>
          {model ? "Choose another" : "Choose a file"}
        </button>
        <input
          ref={picker}
          type="file"
          multiple
          hidden
          onChange={({ currentTarget }) => {
            open(currentTarget.files);
            // So that choosing the same file again is a change.
            currentTarget.value = "";
          }}
        />
      </div>
      {model && declared.length > 0 && (
        <>
          <table>
            <thead>
              <tr>
                <th>Input</th>
                <th>Shape</th>
                <th>Every value</th>
              </tr>
            </thead>
            <tbody>
              {declared.map(({ name, type }) => (
                <tr key={name}>
                  <th scope="row">
                    {name}
                    <small>{type}</small>
                  </th>
                  {field(model, name, "shape", "automatic")}
                  {field(model, name, "fill", "made up")}
                </tr>
              ))}
            </tbody>
          </table>
          <small>
            Write a shape as 1x128. An open axis has the size of its namesake in another input, or else 1. Made-up
            floats lie between −1 and 1, and integers are 0.
          </small>
        </>
      )}
    </div>
  );
}
