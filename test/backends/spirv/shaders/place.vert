#version 460

layout(push_constant) uniform Camera { layout(row_major) mat4 view; float scale[2]; } camera;
layout(location = 0) in vec3 position;
layout(location = 0) flat out int instance;

void main() {
  instance = gl_InstanceIndex;
  gl_Position = inverse(camera.view) * vec4(position * camera.scale[instance & 1], 1.0);
}
