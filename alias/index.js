export * from "tensorkiln/ort";
export { default } from "tensorkiln/ort";
