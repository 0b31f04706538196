#version 460

layout(triangles, invocations = 2) in;
layout(line_strip, max_vertices = 3) out;

void main() {
  for (int i = 0; i < 3; i++) {
    gl_Position = gl_in[i].gl_Position;
    gl_Layer = gl_InvocationID;
    EmitVertex();
  }
  EndPrimitive();
}
